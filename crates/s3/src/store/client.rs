//! Setting up `object_store` for a bucket, and making each request with a deadline and retries.

use std::time::{Duration, Instant};

use bytes::Bytes;
use object_store::RetryConfig;
use object_store::aws::{AmazonS3, AmazonS3Builder};
use object_store::path::Path;
use reqwest::Url;

use crate::aws::{self, Route, Settings, Transport, is_loopback};
use crate::error::{Error, Result, Trouble, causes};
use crate::location::url_of;

/// The settings of `object_store` that are passed on, each with the values that it may have.
const PASSED_ON: [(&str, &[&str]); 4] = [
    ("AWS_SERVER_SIDE_ENCRYPTION", &["AES256", "aws:kms", "aws:kms:dsse"]),
    ("AWS_SSE_KMS_KEY_ID", &[]),
    ("AWS_SSE_BUCKET_KEY_ENABLED", &["true", "false"]),
    ("AWS_CHECKSUM_ALGORITHM", &["SHA256", "sha256", "CRC64NVME", "crc64nvme"]),
];
const FIRST_PAUSE: Duration = Duration::from_millis(50);
const LONGEST_PAUSE: Duration = Duration::from_secs(4);
/// A request gets time to move its bytes at this rate, on top of its time-out.
const SLOWEST_BYTES_PER_SECOND: u64 = 64 << 10;

pub(super) struct Client {
    pub(super) store: AmazonS3,
    pub(super) bucket: String,
    url: Url,
    region: String,
    transport: Transport,
    attempts: u32,
    timeout: Duration,
}

/// One request, for the sake of its deadline and its error.
#[derive(Clone, Copy)]
pub(super) struct Request<'a> {
    /// A verb.
    pub(super) action: &'static str,
    pub(super) key: &'a str,
    /// How many bytes it moves.
    pub(super) bytes: u64,
}

impl<'a> Request<'a> {
    pub(super) fn to(action: &'static str, key: &'a str) -> Self {
        Self { action, key, bytes: 0 }
    }

    pub(super) fn moving(self, bytes: u64) -> Self {
        Self { bytes, ..self }
    }
}

impl Client {
    pub(super) fn new(settings: &Settings, bucket: &str, timeout: Duration) -> Result<Self> {
        let (url, region) = (aws::bucket_url(settings, bucket)?, settings.region()?.to_owned());
        let transport = Transport::new(settings, &url, Route::Network)?;
        let mut builder = AmazonS3Builder::new()
            .with_bucket_name(bucket)
            .with_region(&region)
            // The URL names the bucket already, and this has it used as it is.
            .with_virtual_hosted_style_request(true)
            .with_endpoint(url.as_str().trim_end_matches('/'))
            .with_credentials(aws::credentials(settings)?)
            .with_http_connector(transport.clone())
            // A second hash of the data serves only where the bytes could change on their way.
            .with_unsigned_payload(url.scheme() == "https" || is_loopback(&url))
            .with_disable_bulk_delete(true)
            .with_retry(RetryConfig { max_retries: 0, ..RetryConfig::default() });
        for (name, allowed) in PASSED_ON {
            let (Some(value), Ok(key)) = (settings.variable(name), name.to_lowercase().parse())
            else {
                continue;
            };
            if !allowed.is_empty() && !allowed.contains(&value) {
                return Err(Error::Settings(format!("{name} must be one of {allowed:?}")));
            }
            builder = builder.with_config(key, value);
        }
        let store = builder.build().map_err(|error| Error::Settings(error.to_string()))?;
        let (bucket, attempts) = (bucket.to_owned(), settings.attempts()?);
        Ok(Self { store, bucket, url, region, transport, attempts, timeout })
    }

    /// The host and port of the store.
    pub(super) fn host(&self) -> String {
        self.url.authority().to_owned()
    }

    pub(super) fn path(&self, key: &str) -> Result<Path> {
        Path::parse(key).map_err(|_| {
            Error::Settings(format!("{:?} cannot name an object", url_of(&self.bucket, key)))
        })
    }

    /// Makes a request until it succeeds, fails for good, or has been tried for long enough.
    pub(super) async fn retry<T, F>(&self, request: Request<'_>, call: impl Fn() -> F) -> Result<T>
    where
        F: Future<Output = object_store::Result<T>>,
    {
        self.retry_if(request, Error::is_passing, call).await
    }

    pub(super) async fn retry_if<T, F>(
        &self,
        request: Request<'_>,
        is_worth_it: impl Fn(&Error) -> bool,
        call: impl Fn() -> F,
    ) -> Result<T>
    where
        F: Future<Output = object_store::Result<T>>,
    {
        let allowed = self.timeout + Duration::from_secs(request.bytes / SLOWEST_BYTES_PER_SECOND);
        let (start, mut attempt) = (Instant::now(), 1);
        loop {
            // Fetching credentials has a deadline of its own, and they are kept for the request.
            let keys = self.store.credentials().get_credential().await;
            keys.map_err(|error| self.explain(request, &error))?;
            let error = match tokio::time::timeout(allowed, call()).await {
                Ok(Ok(value)) => return Ok(value),
                Ok(Err(error)) => self.explain(request, &error),
                Err(_) => self.failure(request, Trouble::Unreachable("it does not answer".into())),
            };
            // A request that was lost in silence is made once more.
            let is_late = start.elapsed() > allowed * 3 / 2;
            if !is_worth_it(&error) || is_late || !self.pause(attempt).await {
                return Err(error);
            }
            tracing::debug!("{error} (trying again)");
            attempt += 1;
        }
    }

    /// Waits after an attempt that has failed, and says whether another may follow.
    pub(super) async fn pause(&self, attempt: u32) -> bool {
        if attempt < self.attempts {
            tokio::time::sleep(LONGEST_PAUSE.min(FIRST_PAUSE * (1 << (attempt - 1).min(10)))).await;
        }
        attempt < self.attempts
    }

    /// Asks the bucket something that `object_store` has no call for.
    pub(super) async fn query(&self, pairs: &[(&str, &str)]) -> object_store::Result<Bytes> {
        let mut url = self.url.clone();
        url.query_pairs_mut().extend_pairs(pairs);
        let keys = self.store.credentials().get_credential().await?;
        let scope = ("s3", &*self.region);
        let reply = async { self.transport.fetch_signed(aws::get(&url)?, &keys, scope).await };
        reply.await.map_err(|it| object_store::Error::Generic { store: "S3", source: Box::new(it) })
    }

    pub(super) fn failure(&self, request: Request<'_>, trouble: Trouble) -> Error {
        let url = url_of(&self.bucket, request.key);
        Error::Request { action: request.action, url, host: self.host(), trouble }
    }

    fn explain(&self, request: Request<'_>, error: &object_store::Error) -> Error {
        let ours = causes(error).find_map(|cause| cause.downcast_ref::<Error>());
        ours.cloned().unwrap_or_else(|| self.failure(request, Trouble::of(error)))
    }
}

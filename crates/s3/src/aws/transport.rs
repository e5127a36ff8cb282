//! The HTTP client under `object_store`.
//!
//! It adds two things to that crate's own. A refusal keeps its code, and loses whatever could be a
//! key. And no multipart upload is completed without `If-None-Match`, which `object_store` has no
//! option for.

use std::net::IpAddr;
use std::time::Duration;

use async_trait::async_trait;
use bytes::Bytes;
use futures_util::StreamExt;
use object_store::ClientOptions;
use object_store::aws::{AwsAuthorizer, AwsCredential};
use object_store::client::{
    HttpClient, HttpConnector, HttpError, HttpErrorKind, HttpRequest, HttpRequestBody,
    HttpResponse, HttpService,
};
use reqwest::header::{AUTHORIZATION, HeaderValue, IF_NONE_MATCH};
use reqwest::{Certificate, Method, Url};
use serde::Deserialize;

use super::settings::Settings;
use crate::error::{Error, Refusal, Result, Trouble};

const CONNECT_TIMEOUT: Duration = Duration::from_secs(10);
/// Off a cloud, nothing answers at the address of the metadata service.
const LOCAL_CONNECT_TIMEOUT: Duration = Duration::from_secs(1);
/// Amazon closes a connection that has been idle for about twenty seconds.
const IDLE_TIMEOUT: Duration = Duration::from_secs(15);
const MAX_REFUSAL_BYTES: usize = 64 << 10;
const MAX_MESSAGE_CHARACTERS: usize = 400;

#[derive(Clone, Debug)]
pub(crate) struct Transport(reqwest::Client);

/// How far away a service is.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Route {
    /// It may be behind the proxy that the environment names.
    Network,
    /// It is this machine's source of credentials, which no proxy may see.
    Local,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "PascalCase")]
struct Complaint {
    code: String,
    message: String,
    /// The token service wraps its complaints.
    error: Option<Box<Complaint>>,
}

impl Transport {
    /// A client for the host of `url`.
    pub(crate) fn new(settings: &Settings, url: &Url, route: Route) -> Result<Self> {
        // This fails only if the program has chosen a provider already, and that one serves as well.
        // The provider that rustls prefers needs a far heavier build.
        #[allow(deprecated)]
        let _ = rustls::crypto::ring::default_provider().install_default();
        let mut builder = reqwest::Client::builder()
            .user_agent(concat!("tjnl/", env!("CARGO_PKG_VERSION")))
            .redirect(reqwest::redirect::Policy::none())
            .pool_idle_timeout(IDLE_TIMEOUT)
            .connect_timeout(match route {
                Route::Network => CONNECT_TIMEOUT,
                Route::Local => LOCAL_CONNECT_TIMEOUT,
            });
        if route == Route::Local || is_loopback(url) {
            builder = builder.no_proxy();
        }
        if url.scheme() == "http" {
            // A small container may have no authorities to load.
            builder = builder.tls_certs_only([]);
        } else if let Some(bundle) = settings.get("ca_bundle") {
            builder = builder.tls_certs_only(authorities(settings, bundle)?);
        }
        builder.build().map(Self).map_err(|error| {
            let why = Trouble::of(&error);
            Error::Settings(format!(
                "cannot set up TLS: {why}; install the system's CA certificates, or name a file of \
                 them in AWS_CA_BUNDLE"
            ))
        })
    }

    /// Makes a request, and gives the body of its reply.
    pub(super) async fn fetch(&self, request: HttpRequest) -> std::result::Result<Bytes, Trouble> {
        let response = self.call(request).await.map_err(|error| Trouble::of(&error))?;
        response.into_body().bytes().await.map_err(|error| Trouble::of(&error))
    }

    /// As [`fetch`](Self::fetch), signed for a service in a region.
    pub(crate) async fn fetch_signed(
        &self,
        mut request: HttpRequest,
        keys: &AwsCredential,
        (service, region): (&str, &str),
    ) -> std::result::Result<Bytes, Trouble> {
        let signed = AwsAuthorizer::new(keys, service, region).try_authorize(&mut request, None);
        signed.map_err(|_| Trouble::Malformed)?;
        self.fetch(request).await
    }
}

pub(crate) fn get(url: &Url) -> std::result::Result<HttpRequest, Trouble> {
    let mut request = HttpRequest::new(HttpRequestBody::empty());
    *request.uri_mut() = url.as_str().parse().map_err(|_| Trouble::Malformed)?;
    Ok(request)
}

pub(crate) fn is_loopback(url: &Url) -> bool {
    let host = url.host_str().unwrap_or_default().trim_matches(['[', ']']);
    host == "localhost" || host.parse().is_ok_and(|address: IpAddr| address.is_loopback())
}

fn authorities(settings: &Settings, bundle: &str) -> Result<Vec<Certificate>> {
    let path = settings.path(bundle);
    let bad = |why: String| Error::Settings(format!("cannot use AWS_CA_BUNDLE, {path:?}: {why}"));
    let pem = std::fs::read(&path).map_err(|error| bad(error.to_string()))?;
    let certificates = Certificate::from_pem_bundle(tjnl_text::without_bom(&pem)).ok();
    certificates
        .filter(|all| !all.is_empty())
        .ok_or_else(|| bad("it has no PEM certificate".into()))
}

impl HttpConnector for Transport {
    fn connect(&self, _: &ClientOptions) -> object_store::Result<HttpClient> {
        Ok(HttpClient::new(self.clone()))
    }
}

#[async_trait]
impl HttpService for Transport {
    async fn call(&self, mut request: HttpRequest) -> std::result::Result<HttpResponse, HttpError> {
        let query = request.uri().query().unwrap_or_default();
        if request.method() == Method::POST && query.starts_with("uploadId=") {
            request.headers_mut().insert(IF_NONE_MATCH, HeaderValue::from_static("*"));
        }
        let may_fail_late = request.method() == Method::POST;
        let secrets = secrets_of(&request);
        let response = self.0.call(request).await?;
        let (head, body) = response.into_parts();
        let mut status = head.status.as_u16();
        if head.status.is_success() && !may_fail_late {
            return Ok(HttpResponse::from_parts(head, body));
        }
        let (mut stream, mut text) = (body.bytes_stream(), Vec::new());
        while text.len() < MAX_REFUSAL_BYTES
            && let Some(bytes) = stream.next().await
        {
            text.extend_from_slice(&bytes?);
        }
        let complaint: Complaint = quick_xml::de::from_reader(&text[..]).unwrap_or_default();
        let Complaint { code, message, .. } = match complaint.error {
            Some(inner) => *inner,
            None => complaint,
        };
        if head.status.is_success() {
            // Amazon says 200 as soon as it starts on a completion, and the outcome in the body.
            status = match &*code {
                "" => return Ok(HttpResponse::from_parts(head, text.into())),
                "PreconditionFailed" => 412,
                "ConditionalRequestConflict" => 409,
                _ => 500,
            };
        }
        let region = head.headers.get("x-amz-bucket-region").and_then(|it| it.to_str().ok());
        let is_elsewhere = status == 301 || code == "AuthorizationHeaderMalformed";
        let is_harmless = secrets.iter().all(|secret| !message.contains(secret));
        let refusal = Refusal {
            status,
            code: printable(&code),
            message: if is_harmless { printable(&message) } else { String::new() },
            region: region.filter(|_| is_elsewhere).map(printable),
        };
        Err(HttpError::new(HttpErrorKind::Unknown, Trouble::Refused(Box::new(refusal))))
    }
}

/// The key id and the tokens in a request. The secret key itself is never sent.
fn secrets_of(request: &HttpRequest) -> Vec<String> {
    let header = |name: &str| request.headers().get(name).and_then(|value| value.to_str().ok());
    let authorization = header(AUTHORIZATION.as_str());
    let key_id = authorization.and_then(|it| it.split_once("Credential=")?.1.split('/').next());
    let form = request.body().as_bytes().and_then(|body| str::from_utf8(body).ok());
    let identity =
        form.unwrap_or_default().split('&').find_map(|pair| pair.strip_prefix("WebIdentityToken="));
    // What follows an escape in the form would not match the token as it is repeated.
    let identity = identity.and_then(|token| token.split('%').next());
    let all = [authorization, key_id, header("x-amz-security-token"), identity];
    all.into_iter().flatten().map(str::to_owned).collect()
}

/// A server's words, made fit for one line of a terminal.
fn printable(text: &str) -> String {
    let plain = text.chars().map(|c| if c.is_ascii_graphic() { c } else { ' ' });
    plain.take(MAX_MESSAGE_CHARACTERS).collect::<String>().trim_end_matches([' ', '.']).to_owned()
}

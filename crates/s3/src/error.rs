//! What can go wrong, in words that hold no key.
//!
//! A store's own reply may repeat the request, with its key id and session token. So no error of
//! another library is ever printed whole.

use std::fmt;

use tjnl_model::{Fault, FaultKind};

pub(crate) type Result<T> = std::result::Result<T, Error>;

#[derive(Clone, Debug, thiserror::Error)]
pub(crate) enum Error {
    /// The environment, a shared file or a URL is wrong.
    #[error("{0}")]
    Settings(String),
    #[error("cannot get AWS credentials from {from}: {why}")]
    Credentials { from: String, why: String, is_transient: bool },
    #[error("cannot {action} {url:?} at {host}: {trouble}{}", trouble.advice())]
    Request { action: &'static str, url: String, host: String, trouble: Trouble },
    #[error("stopped waiting for the object store; nothing is lost")]
    Stopped,
    #[error("cannot start the client of the object store: {0}")]
    Start(String),
    #[error(
        "the store at {0} ignores `If-None-Match`, so it could replace a batch with another. \
         Nothing was published. Use a store that has conditional writes, or a later version of this one"
    )]
    Unconditional(String),
    #[error(
        "{0:?} exists, and is never replaced; move it away or choose another name. Nothing was consumed"
    )]
    Exists(String),
    #[error(
        "{0:?} exists and is not what the batch holds, and it is never replaced; move it away or \
         choose another place"
    )]
    Differs(String),
    #[error(
        "another queue of the same name has begun to publish under this prefix; give each queue a \
         prefix of its own"
    )]
    Contested,
    #[error("the upload of {0:?} was aborted by something else before it was completed")]
    Aborted(String),
    #[error("something else removed or changed {0:?} while it was being read")]
    Disturbed(String),
    #[error("{0:?} would be larger than 300 GiB; give the batches lower limits")]
    TooLarge(String),
    #[error("a publisher was used before it was aimed, or before a batch was begun")]
    NotBegun,
    #[error(
        "the interrupted batch was prepared by a later version of this program; upgrade the program"
    )]
    Version,
}

/// Why one request failed.
#[derive(Clone, Debug, thiserror::Error)]
pub(crate) enum Trouble {
    #[error("{0}")]
    Refused(Box<Refusal>),
    #[error("{0}")]
    Unreachable(String),
    #[error("its certificate is not trusted ({0})")]
    Untrusted(String),
    #[error("the request or its reply is malformed")]
    Malformed,
}

/// A reply that is not a success.
#[derive(Clone, Debug)]
pub(crate) struct Refusal {
    pub(crate) status: u16,
    /// Such as `NoSuchKey`. The reply to a `HEAD` has none.
    pub(crate) code: String,
    pub(crate) message: String,
    /// Where the bucket is, if that is not where it was looked for.
    pub(crate) region: Option<String>,
}

impl Error {
    fn refusal(&self) -> Option<&Refusal> {
        match self {
            Self::Request { trouble: Trouble::Refused(refusal), .. } => Some(refusal),
            _ => None,
        }
    }

    /// Whether the object or the upload does not exist. A missing bucket, or a page that some proxy
    /// does not find, says nothing about either.
    pub(crate) fn is_absent(&self) -> bool {
        self.refusal().is_some_and(|it| ["NoSuchKey", "NoSuchUpload"].contains(&&*it.code))
    }

    /// Whether the store will not complete an upload that may still be open. Amazon asks for a new one
    /// after a conflict, and MinIO can spoil a part if its client dies during a completion.
    pub(crate) fn is_of_spoilt_upload(&self) -> bool {
        self.refusal().is_some_and(|it| it.status == 409 || it.code == "InvalidPart")
    }

    /// The status of the reply, if there was one.
    pub(crate) fn status(&self) -> Option<u16> {
        self.refusal().map(|refusal| refusal.status)
    }

    /// Whether the same request may succeed in a moment.
    pub(crate) fn is_passing(&self) -> bool {
        matches!(self, Self::Request { trouble, .. } if trouble.is_passing())
    }

    fn kind(&self) -> FaultKind {
        let code = self.refusal().map_or("", |refusal| &refusal.code);
        match self {
            Self::Settings(_) => FaultKind::Config,
            Self::Credentials { is_transient: true, .. }
            | Self::Stopped
            | Self::Start(_)
            | Self::Contested
            | Self::Aborted(_)
            | Self::Disturbed(_) => FaultKind::Transient,
            // A new publisher reads the credentials again, and starts its uploads anew.
            _ if ["ExpiredToken", "NoSuchUpload"].contains(&code) => FaultKind::Transient,
            _ if self.is_passing() || self.is_of_spoilt_upload() => FaultKind::Transient,
            _ => FaultKind::Failed,
        }
    }
}

impl From<Error> for Fault {
    fn from(error: Error) -> Self {
        Self::new(error.kind(), error)
    }
}

impl Trouble {
    /// What lies at the root of another library's error.
    pub(crate) fn of(error: &(dyn std::error::Error + 'static)) -> Self {
        let mut is_of_transport = false;
        let mut root = error;
        for cause in causes(error) {
            if let Some(trouble) = cause.downcast_ref::<Self>() {
                return trouble.clone();
            }
            is_of_transport |= cause.is::<reqwest::Error>();
            root = cause;
        }
        match root.to_string() {
            _ if !is_of_transport => Self::Malformed,
            text if text.contains("peer certificate") => Self::Untrusted(text),
            text => Self::Unreachable(text),
        }
    }

    pub(crate) fn is_passing(&self) -> bool {
        match self {
            Self::Refused(it) => {
                matches!(it.status, 408 | 409 | 429 | 500 | 502..) || it.code == "RequestTimeout"
            }
            Self::Unreachable(_) => true,
            Self::Untrusted(_) | Self::Malformed => false,
        }
    }

    fn advice(&self) -> String {
        let refusal = match self {
            Self::Refused(refusal) => refusal,
            Self::Unreachable(_) => return "; check that the store is up".into(),
            Self::Untrusted(_) => {
                return "; name the file of its certificate authority in AWS_CA_BUNDLE".into();
            }
            Self::Malformed => return "; check that AWS_ENDPOINT_URL names an S3 service".into(),
        };
        if let Some(region) = &refusal.region {
            return format!("; the bucket is in {region}, so set AWS_REGION to that");
        }
        match (&*refusal.code, refusal.status) {
            ("NoSuchBucket", _) => "; create the bucket, or check its name",
            ("InvalidAccessKeyId" | "SignatureDoesNotMatch" | "InvalidToken", _) => {
                "; check AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY, or the profile that is in use"
            }
            ("ExpiredToken", _) => "; renew the session's credentials",
            ("RequestTimeTooSkewed", _) => "; set this machine's clock",
            (_, 403) => {
                "; allow s3:GetObject, s3:PutObject and s3:AbortMultipartUpload on the prefix, \
                 s3:DeleteObject on its .staging/, and s3:ListBucket and \
                 s3:ListBucketMultipartUploads on the bucket"
            }
            (_, 501) => {
                "; the store must support conditional writes, and any encryption that is asked for"
            }
            (_, 300..400) => "; check AWS_REGION and AWS_ENDPOINT_URL",
            _ => "",
        }
        .into()
    }
}

impl fmt::Display for Refusal {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "it answers {}", self.status)?;
        if !self.code.is_empty() {
            write!(f, " {}", self.code)?;
        }
        if !self.message.is_empty() {
            write!(f, " ({})", self.message)?;
        }
        Ok(())
    }
}

/// An error, its source, that one's source, and so on.
pub(crate) fn causes<'a>(
    error: &'a (dyn std::error::Error + 'static),
) -> impl Iterator<Item = &'a (dyn std::error::Error + 'static)> {
    std::iter::successors(Some(error), |error| error.source())
}

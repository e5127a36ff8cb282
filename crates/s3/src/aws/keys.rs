//! Credentials that are fetched when they are first needed, and again before they expire.

use std::fmt;
use std::sync::Arc;
use std::time::{Duration, Instant, SystemTime};

use async_trait::async_trait;
use object_store::CredentialProvider;
use object_store::aws::{AwsCredential, AwsCredentialProvider};
use serde::Deserialize;
use tokio::sync::Mutex;

use crate::error::{Error, Trouble, causes};

/// Keys are renewed this long before they expire, since a request may be slow and a clock wrong.
const MARGIN: Duration = Duration::from_secs(5 * 60);
/// A source that only has keys which are about to expire is not asked for each request.
const MIN_LIFE: Duration = Duration::from_secs(1);
/// Longer than a program that gives credentials may take.
const DEADLINE: Duration = Duration::from_secs(70);

/// Credentials, with the names that programs, containers and the token service give them.
#[derive(Clone, Deserialize)]
#[serde(rename_all = "PascalCase")]
pub(super) struct Keys {
    pub(super) access_key_id: String,
    pub(super) secret_access_key: String,
    #[serde(alias = "Token")]
    pub(super) session_token: Option<String>,
    pub(super) expiration: Option<String>,
}

/// Why a source gave no keys.
pub(super) struct Lack {
    why: String,
    is_transient: bool,
}

#[async_trait]
pub(super) trait Source: Send + Sync + 'static {
    async fn fetch(&self) -> Result<Keys, Lack>;
}

struct Renewing<S> {
    /// What the source is, for messages.
    name: String,
    source: S,
    /// The keys, and when to fetch them again.
    held: Mutex<Option<(Arc<AwsCredential>, Option<Instant>)>>,
}

/// Has `object_store` sign with the keys of this source.
pub(super) fn provider(name: impl Into<String>, source: impl Source) -> AwsCredentialProvider {
    Arc::new(Renewing { name: name.into(), source, held: Mutex::default() })
}

#[async_trait]
impl Source for Keys {
    async fn fetch(&self) -> Result<Keys, Lack> {
        Ok(self.clone())
    }
}

impl Keys {
    /// When they should be fetched again.
    fn renewal(&self) -> Result<Option<Instant>, Lack> {
        let all = [&self.access_key_id, &self.secret_access_key].into_iter();
        if all.chain(&self.session_token).any(|text| text.contains(char::is_control)) {
            return Err(Lack::lasting("a key has a line break or another control character"));
        }
        let Some(text) = &self.expiration else { return Ok(None) };
        let expiry = instant(text).ok_or_else(|| Lack::lasting("their Expiration is no time"))?;
        let left = expiry.duration_since(SystemTime::now()).unwrap_or_default();
        Ok(Instant::now().checked_add(left.saturating_sub(MARGIN).max(MIN_LIFE)))
    }
}

/// Reads a time of RFC 3339, with any offset from UTC.
fn instant(text: &str) -> Option<SystemTime> {
    let (local, offset) = text.split_at_checked(text.len().checked_sub(6)?)?;
    let Some((sign @ ("+" | "-"), offset)) = offset.split_at_checked(1) else {
        return humantime::parse_rfc3339_weak(text).ok();
    };
    let (hours, minutes) = offset.split_once(':')?;
    let offset =
        Duration::from_mins(hours.parse::<u64>().ok()? * 60 + minutes.parse::<u64>().ok()?);
    let local = humantime::parse_rfc3339_weak(local).ok()?;
    if sign == "+" { local.checked_sub(offset) } else { local.checked_add(offset) }
}

impl Lack {
    pub(super) fn lasting(why: impl Into<String>) -> Self {
        Self { why: why.into(), is_transient: false }
    }

    pub(super) fn passing(why: impl Into<String>) -> Self {
        Self { why: why.into(), is_transient: true }
    }

    #[must_use]
    pub(super) fn advise(self, advice: &str) -> Self {
        Self { why: format!("{}{advice}", self.why), ..self }
    }
}

impl From<Trouble> for Lack {
    fn from(trouble: Trouble) -> Self {
        Self { why: trouble.to_string(), is_transient: trouble.is_passing() }
    }
}

impl From<object_store::Error> for Lack {
    fn from(error: object_store::Error) -> Self {
        match causes(&error).find_map(|cause| cause.downcast_ref()) {
            Some(ours @ &Error::Credentials { is_transient, .. }) => {
                Self { why: ours.to_string(), is_transient }
            }
            _ => Trouble::of(&error).into(),
        }
    }
}

impl<S: Source> Renewing<S> {
    async fn current(&self) -> Result<Arc<AwsCredential>, Lack> {
        let mut held = self.held.lock().await;
        if let Some((keys, renewal)) = &*held
            && renewal.is_none_or(|renewal| Instant::now() < renewal)
        {
            return Ok(keys.clone());
        }
        let fetched = tokio::time::timeout(DEADLINE, self.source.fetch()).await;
        let keys = fetched.map_err(|_| Lack::passing("it does not answer"))??;
        let renewal = keys.renewal()?;
        let credential = Arc::new(AwsCredential {
            key_id: keys.access_key_id,
            secret_key: keys.secret_access_key,
            token: keys.session_token.filter(|token| !token.is_empty()),
        });
        *held = Some((credential.clone(), renewal));
        Ok(credential)
    }
}

#[async_trait]
impl<S: Source> CredentialProvider for Renewing<S> {
    type Credential = AwsCredential;

    async fn get_credential(&self) -> object_store::Result<Arc<AwsCredential>> {
        self.current().await.map_err(|Lack { why, is_transient }| {
            let error = Error::Credentials { from: self.name.clone(), why, is_transient };
            object_store::Error::Generic { store: "S3", source: Box::new(error) }
        })
    }
}

impl<S> fmt::Debug for Renewing<S> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.name)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_expiry_may_have_any_offset() {
        let noon = Some(SystemTime::UNIX_EPOCH + Duration::from_hours(12));
        for time in ["12:00:00Z", "12:00:00.000+00:00", "21:00:00+09:00", "08:30:00-03:30"] {
            assert_eq!(instant(&format!("1970-01-01T{time}")), noon, "{time}");
        }
        for text in ["", "tomorrow", "1970-01-01T12:00:00+ab:cd", "éééé"] {
            assert_eq!(instant(text), None, "{text}");
        }
    }
}

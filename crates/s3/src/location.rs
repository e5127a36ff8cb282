//! Paths of the form `s3://bucket/key`.

use std::path::Path;

use tjnl_model::Fault;

use crate::error::{Error, Result};

const SCHEME: &str = "s3://";
/// A key has at most 1,024 bytes, and a batch's name and a table's come after the prefix.
const MAX_PREFIX_BYTES: usize = 700;

/// An object, or a prefix of objects.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct Location {
    pub(crate) bucket: String,
    /// It has no slash at either end, and is empty for the whole bucket.
    pub(crate) key: String,
}

/// Fails unless batches can go to this URL. The error never repeats it, since it may hold a key.
pub fn check_url(url: &Path) -> std::result::Result<(), Fault> {
    let Location { key, .. } = Location::parse(url)?;
    if key.contains('?') {
        return Err(
            bad("takes no options; give keys, region and endpoint in AWS_ variables").into()
        );
    }
    if key.len() > MAX_PREFIX_BYTES {
        return Err(bad(&format!("has a prefix of at most {MAX_PREFIX_BYTES} bytes")).into());
    }
    Ok(())
}

impl Location {
    pub(crate) fn parse(url: &Path) -> Result<Self> {
        let rest = url.to_str().and_then(|text| text.strip_prefix(SCHEME));
        let rest = rest.ok_or_else(|| bad("looks like s3://bucket/prefix, in UTF-8"))?;
        let (bucket, key) = rest.split_once('/').unwrap_or((rest, ""));
        if bucket.contains([':', '@']) {
            return Err(bad("holds no key, host or port; give those in AWS_ACCESS_KEY_ID, \
                 AWS_SECRET_ACCESS_KEY and AWS_ENDPOINT_URL"));
        }
        let is_plain = |c: char| c.is_ascii_alphanumeric() || "-._".contains(c);
        if !bucket.starts_with(|c: char| c.is_ascii_alphanumeric()) || !bucket.chars().all(is_plain)
        {
            return Err(bad("starts with a bucket's name, of letters, digits, dots and hyphens"));
        }
        let key = key.trim_end_matches('/');
        let is_odd =
            |part: &str| ["", ".", ".."].contains(&part) || part.contains(char::is_control);
        if !key.is_empty() && key.split('/').any(is_odd) {
            return Err(bad("has no `//`, `.`, `..` or control character in its prefix"));
        }
        Ok(Self { bucket: bucket.to_owned(), key: key.to_owned() })
    }

    /// What the keys of the objects under it start with.
    pub(crate) fn as_prefix(&self) -> String {
        if self.key.is_empty() { String::new() } else { format!("{}/", self.key) }
    }
}

/// The URL of a key in a bucket.
pub(crate) fn url_of(bucket: &str, key: &str) -> String {
    format!("{SCHEME}{bucket}/{key}")
}

fn bad(rule: &str) -> Error {
    Error::Settings(format!("an s3:// URL {rule}"))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_url_gives_its_bucket_and_key() {
        for (url, key) in [("s3://b.1", ""), ("s3://b.1/", ""), ("s3://b.1/a b/ü@%/", "a b/ü@%")]
        {
            let location = Location::parse(Path::new(url)).unwrap();
            assert_eq!((&*location.bucket, &*location.key), ("b.1", key));
            check_url(Path::new(url)).unwrap();
        }
    }

    #[test]
    fn a_bad_url_is_refused_and_not_repeated() {
        let long = format!("s3://hush/{}", "x".repeat(701));
        for (url, rule) in [
            ("s3://id:hush@bucket/x", "holds no key"),
            ("s3://id:hu/sh+hush@bucket/x", "holds no key"),
            ("s3://hush:9000/bucket", "holds no key"),
            ("s3://bucket/x?secret=hush", "takes no options"),
            ("s3://bucket?secret=hush", "bucket's name"),
            ("s3:///hush", "bucket's name"),
            ("s3://../hush", "bucket's name"),
            ("s3:/hush", "looks like"),
            ("s3://bucket/hush//x", "has no `//`"),
            ("s3://bucket/hush/../x", "has no `//`"),
            ("s3://bucket/hush\n", "has no `//`"),
            (&long, "at most 700"),
        ] {
            let fault = check_url(Path::new(url)).unwrap_err().to_string();
            assert!(fault.contains(rule) && !fault.contains("hush"), "{url}: {fault}");
        }
    }
}

//! Where requests go.

use reqwest::Url;

use super::settings::Settings;
use crate::error::{Error, Result};

/// The URL that the keys of a bucket are appended to.
pub(crate) fn bucket_url(settings: &Settings, bucket: &str) -> Result<Url> {
    let configured = configured(settings, "s3")?;
    let is_virtual = match settings.in_profile("s3.addressing_style") {
        Some("path") => false,
        Some("virtual") => true,
        _ if configured.is_some() => settings.is_on("virtual_hosted_style_request")?,
        // Amazon's certificate covers one label in front of its own name.
        _ => bucket.chars().all(|c| c.is_ascii_lowercase() || c.is_ascii_digit() || c == '-'),
    };
    let mut url = configured.map_or_else(|| amazon(settings, "s3"), Ok)?;
    if is_virtual {
        let host = format!("{bucket}.{}", url.host_str().unwrap_or_default());
        url.set_host(Some(&host)).map_err(|_| {
            Error::Settings(
                "a bucket cannot be a virtual host of an IP address; give the endpoint a host \
                 name, or turn off AWS_VIRTUAL_HOSTED_STYLE_REQUEST and the profile's \
                 `addressing_style = virtual`"
                    .into(),
            )
        })?;
    } else {
        url.set_path(&format!("{}/{bucket}", url.path().trim_end_matches('/')));
    }
    Ok(url)
}

/// The URL of the service that gives the credentials of a role.
pub(super) fn sts_url(settings: &Settings) -> Result<Url> {
    configured(settings, "sts")?.map_or_else(|| amazon(settings, "sts"), Ok)
}

/// Parses a URL that `origin` gives, without repeating it in an error.
pub(super) fn parse(text: &str, origin: &str) -> Result<Url> {
    let url = Url::parse(text).ok().filter(|url| ["http", "https"].contains(&url.scheme()));
    let url = url.filter(|url| url.username().is_empty() && url.password().is_none());
    url.ok_or_else(|| {
        Error::Settings(format!("{origin} must be like https://host:port, with no key in it"))
    })
}

fn configured(settings: &Settings, service: &str) -> Result<Option<Url>> {
    if settings.is_on("ignore_configured_endpoint_urls")? {
        return Ok(None);
    }
    let own = format!("AWS_ENDPOINT_URL_{}", service.to_ascii_uppercase());
    let in_services = match settings.in_profile("services") {
        None => None,
        Some(name) => settings
            .section(&format!("services {name}"))
            .ok_or_else(|| Error::Settings(format!("the AWS config has no [services {name}]")))?
            .get(&format!("{service}.endpoint_url")),
    };
    let candidates = [
        (&*own, settings.variable(&own)),
        ("AWS_ENDPOINT_URL", settings.variable("AWS_ENDPOINT_URL")),
        ("AWS_ENDPOINT", settings.variable("AWS_ENDPOINT")),
        ("the profile's endpoint_url", in_services.map(String::as_str)),
        ("the profile's endpoint_url", settings.in_profile("endpoint_url")),
    ];
    let Some((origin, Some(text))) = candidates.into_iter().find(|(_, text)| text.is_some()) else {
        return Ok(None);
    };
    let url = parse(text, origin)?;
    if url.query().is_some() || url.fragment().is_some() {
        return Err(Error::Settings(format!("{origin} must have no `?` or `#`")));
    }
    if url.scheme() == "http" && !settings.is_on("allow_http")? {
        return Err(Error::Settings(format!(
            "{origin} is plain HTTP, which anyone on the way can read; use https://, or set \
             AWS_ALLOW_HTTP=true"
        )));
    }
    Ok(Some(url))
}

fn amazon(settings: &Settings, service: &str) -> Result<Url> {
    let region = settings.region()?;
    let fips = if settings.is_on("use_fips_endpoint")? { "-fips" } else { "" };
    let is_dual = service == "s3" && settings.is_on("use_dualstack_endpoint")?;
    let dual = if is_dual { ".dualstack" } else { "" };
    let country = if region.starts_with("cn-") { ".cn" } else { "" };
    parse(&format!("https://{service}{fips}{dual}.{region}.amazonaws.com{country}"), "the region")
}

/// These only compute URLs, and make no request.
#[cfg(test)]
mod tests {
    use super::*;

    fn url(variables: &str, config: &str, bucket: &str) -> String {
        let file = tempfile::NamedTempFile::new().unwrap();
        std::fs::write(&file, config).unwrap();
        let words = format!("{variables} AWS_CONFIG_FILE={}", file.path().display());
        let pairs = words.split_whitespace().filter_map(|word| word.split_once('='));
        let variables = pairs.map(|(name, value)| (name.into(), value.into())).collect();
        let url = Settings::load(&variables).and_then(|settings| bucket_url(&settings, bucket));
        url.map_or_else(|error| error.to_string(), String::from)
    }

    #[test]
    fn the_region_gives_the_host() {
        let config = "[default]\nregion = eu-west-1\n[profile p]\nregion = cn-north-1";
        assert_eq!(url("", "", "b"), "https://b.s3.us-east-1.amazonaws.com/");
        assert_eq!(url("", config, "b.c"), "https://s3.eu-west-1.amazonaws.com/b.c");
        assert_eq!(url("AWS_PROFILE=p", config, "b"), "https://b.s3.cn-north-1.amazonaws.com.cn/");
        let both = "AWS_DEFAULT_REGION=x AWS_REGION=y AWS_USE_FIPS_ENDPOINT=TRUE";
        assert_eq!(url(both, config, "b"), "https://b.s3-fips.y.amazonaws.com/");
        assert!(url("AWS_REGION=a.test/", "", "b").starts_with("AWS_REGION must be"));
    }

    #[test]
    fn the_most_particular_endpoint_wins() {
        let plain = "[default]\nendpoint_url = https://d.test/base/\n";
        let services =
            format!("{plain}services = s\n[services s]\ns3 =\n endpoint_url = https://c.test");
        let general = "AWS_ENDPOINT_URL=https://b.test:9";
        let own = format!("{general} AWS_ENDPOINT_URL_S3=https://a.test");
        assert_eq!(url(&own, &services, "x"), "https://a.test/x");
        assert_eq!(url(general, &services, "x"), "https://b.test:9/x");
        assert_eq!(url("", &services, "x"), "https://c.test/x");
        assert_eq!(url("", plain, "x"), "https://d.test/base/x");
        let style = "[default]\ns3 =\n  addressing_style = virtual";
        assert_eq!(url(general, style, "x"), "https://x.b.test:9/");
    }

    #[test]
    fn an_unsafe_endpoint_is_refused_and_not_repeated() {
        for (text, words) in [
            ("http://hush.test", "AWS_ALLOW_HTTP=true"),
            ("https://id:hush@a.test", "no key in it"),
            ("hush:9000", "must be like"),
            ("https://a.test/?hush", "must have no"),
        ] {
            let error = url(&format!("AWS_ENDPOINT_URL={text}"), "", "x");
            assert!(error.contains(words) && !error.contains("hush"), "{error}");
        }
    }
}

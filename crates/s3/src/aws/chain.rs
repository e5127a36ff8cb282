//! Choosing whose credentials to use.
//!
//! The first source that is configured is the only one that is tried. If it is incomplete, fails or is
//! not supported, that is an error, and never a reason to act as somebody else.

use object_store::aws::AwsCredentialProvider;

use super::endpoints::{self, sts_url};
use super::keys::{Keys, provider};
use super::profiles::Section;
use super::settings::Settings;
use super::sources::{Container, Instance, Program, Proof, Role};
use super::transport::{Route, Transport, is_loopback};
use crate::error::{Error, Result};

const INSTANCE_SERVICE: &str = "http://169.254.169.254";
const INSTANCE_SERVICE_V6: &str = "http://[fd00:ec2::254]";
/// The agents of ECS and EKS. The first is the one that a relative URI means.
const CONTAINER_AGENTS: [&str; 3] = ["169.254.170.2", "169.254.170.23", "[fd00:ec2::23]"];
/// Each of these needs a person, or a token cache that only AWS's own tools renew.
const UNSUPPORTED: [&str; 5] =
    ["sso_session", "sso_start_url", "sso_account_id", "login_session", "mfa_serial"];

type Found = Result<Option<AwsCredentialProvider>>;

/// The source of credentials that the settings choose. It has not been asked yet.
pub(crate) fn credentials(settings: &Settings) -> Result<AwsCredentialProvider> {
    let chosen = |settings: &Settings| match settings.chosen_profile() {
        Some(name) => of_profile(settings, name, &[]),
        None => Ok(None),
    };
    let default = |settings: &Settings| of_profile(settings, settings.profile_name(), &[]);
    let sources: [fn(&Settings) -> Found; 6] =
        [of_variables, chosen, of_web_identity, default, of_container, of_instance];
    sources.iter().find_map(|source| source(settings).transpose()).unwrap_or_else(|| {
        Err(Error::Settings(
            "there are no AWS credentials, and AWS_EC2_METADATA_DISABLED rules out the instance's; \
             set AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY, or AWS_PROFILE"
                .into(),
        ))
    })
}

fn of_variables(settings: &Settings) -> Found {
    fixed("the environment", |name| settings.variable(&name.to_ascii_uppercase()))
}

fn fixed<'a>(place: &str, get: impl Fn(&str) -> Option<&'a str>) -> Found {
    match (get("aws_access_key_id"), get("aws_secret_access_key")) {
        (Some(id), Some(secret)) => {
            let keys = Keys {
                access_key_id: id.to_owned(),
                secret_access_key: secret.to_owned(),
                session_token: get("aws_session_token").map(str::to_owned),
                expiration: None,
            };
            Ok(Some(provider(place, keys)))
        }
        (None, None) => Ok(None),
        _ => Err(Error::Settings(format!(
            "{place} has only one of AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY; give both"
        ))),
    }
}

fn of_web_identity(settings: &Settings) -> Found {
    let names = [("role_arn", "AWS_ROLE_ARN"), ("role_session_name", "AWS_ROLE_SESSION_NAME")];
    let role: Section = names
        .iter()
        .filter_map(|&(name, variable)| Some((name.into(), settings.variable(variable)?.into())))
        .collect();
    match (settings.variable("AWS_WEB_IDENTITY_TOKEN_FILE"), role.contains_key("role_arn")) {
        (Some(file), true) => of_role(settings, &role, Proof::TokenFile(settings.path(file))),
        (None, false) => Ok(None),
        _ => Err(Error::Settings(
            "the environment has only one of AWS_ROLE_ARN and AWS_WEB_IDENTITY_TOKEN_FILE; give \
             both, or put role_arn in a profile"
                .into(),
        )),
    }
}

/// `users` are the profiles whose roles this one is the source of.
fn of_profile(settings: &Settings, name: &str, users: &[&str]) -> Found {
    let Some(profile) = settings.profile(name) else { return Ok(None) };
    let place = format!("the AWS profile {name:?}");
    let bad = |why: &str| Error::Settings(format!("{place} {why}"));
    let get = |key: &str| profile.get(key).map(String::as_str);
    let keys = fixed(&place, get)?;
    // A source's own keys come before its role, which lets a profile be its own source.
    if !users.is_empty() && keys.is_some() {
        return Ok(keys);
    }
    if users.contains(&name) {
        return Err(bad(
            "is its own source_profile, directly or through other profiles, and has no keys; give \
             it keys, or another source_profile",
        ));
    }
    // `aws-vault` and its like read these settings themselves, as the profile's program.
    let is_delegated = get("credential_process").is_some() && get("role_arn").is_none();
    if let Some(key) = UNSUPPORTED.iter().find(|key| get(key).is_some() && !is_delegated)
        && (keys.is_none() || *key != "mfa_serial" || get("role_arn").is_some())
    {
        return Err(bad(&format!(
            "uses {key}, which is not supported; use a second profile, whose `credential_process` runs \
             `aws configure export-credentials` for this one"
        )));
    }
    if get("role_arn").is_some() {
        let proof = proof_of(settings, profile, &[users, &[name]].concat())?;
        let why = "has a role_arn, and needs one source_profile, credential_source or \
                   web_identity_token_file that gives credentials";
        return of_role(settings, profile, proof.ok_or_else(|| bad(why))?);
    }
    let for_roles = ["source_profile", "credential_source", "web_identity_token_file"];
    match (keys, get("credential_process"), for_roles.iter().find(|key| get(key).is_some())) {
        (Some(keys), ..) => Ok(Some(keys)),
        (None, Some(line), _) => {
            let words = shlex::split(line);
            let words = words.ok_or_else(|| bad("has an unclosed quote in credential_process"))?;
            Ok(Some(provider(format!("the credential_process of {place}"), Program(words))))
        }
        (None, None, Some(key)) => Err(bad(&format!("has {key}, and no role_arn"))),
        (None, None, None) => Ok(None),
    }
}

fn proof_of(settings: &Settings, profile: &Section, users: &[&str]) -> Result<Option<Proof>> {
    let get = |key: &str| profile.get(key).map(String::as_str);
    let keys = match ["source_profile", "credential_source", "web_identity_token_file"].map(get) {
        [Some(source), None, None] => of_profile(settings, source, users)?,
        [None, Some("Environment"), None] => of_variables(settings)?,
        [None, Some("EcsContainer"), None] => of_container(settings)?,
        [None, Some("Ec2InstanceMetadata"), None] => of_instance(settings)?,
        [None, None, Some(file)] => return Ok(Some(Proof::TokenFile(settings.path(file)))),
        _ => None,
    };
    Ok(keys.map(Proof::Keys))
}

fn of_role(settings: &Settings, role: &Section, proof: Proof) -> Found {
    let get = |key: &str| role.get(key).map(String::as_str);
    let url = sts_url(settings)?;
    let parameters = [
        ("Version", Some("2011-06-15")),
        ("RoleArn", get("role_arn")),
        ("RoleSessionName", get("role_session_name").or(Some("tjnl"))),
        ("ExternalId", get("external_id")),
        ("DurationSeconds", get("duration_seconds")),
    ];
    let given = parameters.into_iter().filter_map(|(name, value)| Some((name, value?.into())));
    let (parameters, region) = (given.collect(), settings.region()?.to_owned());
    let transport = Transport::new(settings, &url, Route::Network)?;
    let name = format!("the role {:?}", get("role_arn").unwrap_or_default());
    Ok(Some(provider(name, Role { transport, url, parameters, region, proof })))
}

fn of_container(settings: &Settings) -> Found {
    const RELATIVE: &str = "AWS_CONTAINER_CREDENTIALS_RELATIVE_URI";
    const FULL: &str = "AWS_CONTAINER_CREDENTIALS_FULL_URI";
    let url = match (settings.variable(RELATIVE), settings.variable(FULL)) {
        (Some(path), _) => {
            let (agent, path) = (CONTAINER_AGENTS[0], path.trim_start_matches('/'));
            endpoints::parse(&format!("http://{agent}/{path}"), RELATIVE)?
        }
        (None, Some(url)) => endpoints::parse(url, FULL)?,
        (None, None) => return Ok(None),
    };
    let is_agent = CONTAINER_AGENTS.contains(&url.host_str().unwrap_or_default());
    if url.scheme() == "http" && !is_agent && !is_loopback(&url) {
        let why = format!("{FULL} must be https://, or name this machine or its container agent");
        return Err(Error::Settings(why));
    }
    let token_file = settings.variable("AWS_CONTAINER_AUTHORIZATION_TOKEN_FILE");
    let container = Container {
        transport: Transport::new(settings, &url, Route::Local)?,
        token_file: token_file.map(|file| settings.path(file)),
        token: settings.variable("AWS_CONTAINER_AUTHORIZATION_TOKEN").map(str::to_owned),
        url,
    };
    Ok(Some(provider("the container's agent", container)))
}

fn of_instance(settings: &Settings) -> Found {
    if settings.is_on("ec2_metadata_disabled")? {
        return Ok(None);
    }
    let mode = settings.get("ec2_metadata_service_endpoint_mode");
    let is_v6 = mode.is_some_and(|mode| mode.eq_ignore_ascii_case("IPv6"));
    let usual = if is_v6 { INSTANCE_SERVICE_V6 } else { INSTANCE_SERVICE };
    let text = settings.get("ec2_metadata_service_endpoint").unwrap_or(usual);
    let url = endpoints::parse(text, "AWS_EC2_METADATA_SERVICE_ENDPOINT")?;
    let instance = Instance { transport: Transport::new(settings, &url, Route::Local)?, url };
    Ok(Some(provider("the instance metadata service", instance)))
}

//! The sources of credentials that expire: a program, a container, an instance and a role.

use std::io::Read;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::sync::mpsc;
use std::time::{Duration, Instant};

use async_trait::async_trait;
use object_store::aws::AwsCredentialProvider;
use object_store::client::HttpRequest;
use reqwest::header::{AUTHORIZATION, CONTENT_LENGTH, CONTENT_TYPE, HeaderValue};
use reqwest::{Method, Url};
use serde::Deserialize;

use super::keys::{Keys, Lack, Source};
use super::transport::{Transport, get};

const PROGRAM_DEADLINE: Duration = Duration::from_secs(60);
const MAX_OUTPUT_BYTES: u64 = 1 << 20;

/// A profile's `credential_process`, split into words.
pub(super) struct Program(pub(super) Vec<String>);

/// The agent of ECS or EKS.
pub(super) struct Container {
    pub(super) transport: Transport,
    pub(super) url: Url,
    pub(super) token_file: Option<PathBuf>,
    pub(super) token: Option<String>,
}

/// The metadata service of EC2, in its second version.
pub(super) struct Instance {
    pub(super) transport: Transport,
    pub(super) url: Url,
}

/// A role that the token service lets us assume.
pub(super) struct Role {
    pub(super) transport: Transport,
    pub(super) url: Url,
    /// They name the role and the session.
    pub(super) parameters: Vec<(&'static str, String)>,
    pub(super) region: String,
    pub(super) proof: Proof,
}

/// What shows that a role may be assumed.
pub(super) enum Proof {
    Keys(AwsCredentialProvider),
    /// A file with a web identity token, which its issuer replaces from time to time.
    TokenFile(PathBuf),
}

#[async_trait]
impl Source for Program {
    async fn fetch(&self) -> Result<Keys, Lack> {
        let words = self.0.clone();
        let output = tokio::task::spawn_blocking(move || run(&words)).await;
        from_json(&output.map_err(|error| Lack::passing(error.to_string()))??)
    }
}

/// What a program prints. Its complaints are left out, since they may hold a key.
fn run(words: &[String]) -> Result<Vec<u8>, Lack> {
    let (program, arguments) = words.split_first().ok_or_else(|| Lack::lasting("it is empty"))?;
    let mut command = Command::new(program);
    command.args(arguments).stdin(Stdio::null()).stdout(Stdio::piped()).stderr(Stdio::null());
    let cannot_run = |error| Lack::lasting(format!("cannot run {program:?}: {error}"));
    let mut child = command.spawn().map_err(cannot_run)?;
    let (stdout, (sender, output)) = (child.stdout.take(), mpsc::channel());
    std::thread::spawn(move || {
        let mut bytes = Vec::new();
        let _ = stdout.map(|stdout| stdout.take(MAX_OUTPUT_BYTES).read_to_end(&mut bytes));
        let _ = sender.send(bytes);
    });
    let deadline = Instant::now() + PROGRAM_DEADLINE;
    let output = output.recv_timeout(PROGRAM_DEADLINE).unwrap_or_default();
    while Instant::now() < deadline {
        match child.try_wait().map_err(cannot_run)? {
            Some(status) if status.success() => return Ok(output),
            Some(status) => {
                let why = format!("{program:?} failed ({status}); run it by hand to see why");
                return Err(Lack::passing(why));
            }
            None => std::thread::sleep(Duration::from_millis(2)),
        }
    }
    let _ = (child.kill(), child.wait());
    Err(Lack::passing(format!("{program:?} did not end within {PROGRAM_DEADLINE:?}")))
}

#[async_trait]
impl Source for Container {
    async fn fetch(&self) -> Result<Keys, Lack> {
        let mut request = get(&self.url)?;
        let from_file = self.token_file.as_deref().map(read_token).transpose()?;
        if let Some(token) = from_file.as_ref().or(self.token.as_ref()) {
            request.headers_mut().insert(AUTHORIZATION, header(token.as_bytes())?);
        }
        from_json(&self.transport.fetch(request).await?)
    }
}

impl Instance {
    async fn ask(&self) -> Result<Keys, Lack> {
        let request = |path: &str| {
            let mut url = self.url.clone();
            url.set_path(path);
            get(&url)
        };
        let mut opening = request("latest/api/token")?;
        *opening.method_mut() = Method::PUT;
        opening.headers_mut().insert("x-aws-ec2-metadata-token-ttl-seconds", header(b"60")?);
        opening.headers_mut().insert(CONTENT_LENGTH, header(b"0")?);
        let token = header(&self.transport.fetch(opening).await?)?;
        let read = async |role: &str| {
            let mut request =
                request(&format!("latest/meta-data/iam/security-credentials/{role}"))?;
            request.headers_mut().insert("x-aws-ec2-metadata-token", token.clone());
            self.transport.fetch(request).await
        };
        let role = String::from_utf8_lossy(&read("").await?).trim().to_owned();
        from_json(&read(&role).await?)
    }
}

#[async_trait]
impl Source for Instance {
    async fn fetch(&self) -> Result<Keys, Lack> {
        // In a container that is one hop too far, the request for a token gets no reply at all.
        let asked = tokio::time::timeout(Duration::from_secs(5), self.ask()).await;
        asked.unwrap_or_else(|_| Err(Lack::passing("it does not answer"))).map_err(|lack| {
            lack.advise(
                "; if this machine has no role, set AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY, or \
                 AWS_PROFILE",
            )
        })
    }
}

impl Role {
    /// A request with the role's parameters and these, in a form: proxies log what is in a URL.
    fn request(&self, more: &[(&str, &str)]) -> Result<HttpRequest, Lack> {
        let mut encoder = self.url.clone();
        encoder.query_pairs_mut().extend_pairs(more).extend_pairs(&self.parameters);
        let mut request = get(&self.url)?;
        *request.method_mut() = Method::POST;
        *request.body_mut() = encoder.query().unwrap_or_default().to_owned().into();
        request.headers_mut().insert(CONTENT_TYPE, header(b"application/x-www-form-urlencoded")?);
        Ok(request)
    }
}

#[async_trait]
impl Source for Role {
    async fn fetch(&self) -> Result<Keys, Lack> {
        #[derive(Deserialize)]
        struct Reply {
            #[serde(rename = "AssumeRoleResult", alias = "AssumeRoleWithWebIdentityResult")]
            result: Assumed,
        }
        #[derive(Deserialize)]
        #[serde(rename_all = "PascalCase")]
        struct Assumed {
            credentials: Keys,
        }
        let reply = match &self.proof {
            Proof::Keys(provider) => {
                let keys = provider.get_credential().await?;
                let request = self.request(&[("Action", "AssumeRole")])?;
                self.transport.fetch_signed(request, &keys, ("sts", &self.region)).await?
            }
            Proof::TokenFile(path) => {
                let token = read_token(path)?;
                let pairs = [("Action", "AssumeRoleWithWebIdentity"), ("WebIdentityToken", &token)];
                self.transport.fetch(self.request(&pairs)?).await?
            }
        };
        let reply: Reply = quick_xml::de::from_reader(&reply[..]).map_err(|_| no_keys())?;
        Ok(reply.result.credentials)
    }
}

fn read_token(path: &Path) -> Result<String, Lack> {
    let token = std::fs::read_to_string(path).map(|token| token.trim().to_owned());
    token.map_err(|error| Lack::lasting(format!("cannot read {path:?}: {error}")))
}

fn header(token: &[u8]) -> Result<HeaderValue, Lack> {
    HeaderValue::from_bytes(token).map_err(|_| Lack::lasting("its token has a control character"))
}

/// The parser's own error would quote what it could not read.
fn from_json(json: &[u8]) -> Result<Keys, Lack> {
    serde_json::from_slice(tjnl_text::without_bom(json)).map_err(|_| no_keys())
}

fn no_keys() -> Lack {
    Lack::lasting("its answer lacks AccessKeyId or SecretAccessKey")
}

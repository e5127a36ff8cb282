//! Whose key signs the requests. One mock plays the store and every source of credentials.

use std::sync::{Arc, Mutex};

use tempfile::TempDir;
use tjnl_extractor::Shelf;
use tjnl_s3::S3;
use tjnl_testkit::s3::{KEY_ID, Mock, Request, SECRET, refusal, reply};

use crate::rig::{ONE_FILE, Rig, storage};

const FAR: &str = "2999-01-01T00:00:00Z";
const ROLE: &str = "role_arn = arn:aws:iam::1:role/r";

struct Cloud {
    mock: Mock,
    home: TempDir,
    requests: Arc<Mutex<Vec<Request>>>,
}

fn json(id: &str, expiry: &str) -> String {
    let keys = format!(r#""AccessKeyId": "{id}", "SecretAccessKey": "hush""#);
    format!(r#"{{"Version": 1, {keys}, "Token": "t-{id}", "Expiration": "{expiry}"}}"#)
}

/// The key id and the region that a request is signed with.
fn signer(request: &Request) -> (&str, &str) {
    let scope = request.header("authorization").split_once("Credential=").unwrap().1;
    let parts: Vec<_> = scope.split('/').collect();
    (parts[0], parts[2])
}

fn answer(request: &Request) -> Vec<u8> {
    let form = String::from_utf8_lossy(&request.body);
    let assumed = |action: &str, id: &str| {
        let keys = format!(
            "<AccessKeyId>{id}</AccessKeyId><SecretAccessKey>hush</SecretAccessKey>\
             <SessionToken>t-{id}</SessionToken><Expiration>{FAR}</Expiration>"
        );
        reply(
            200,
            &format!("<R><{action}Result><Credentials>{keys}</Credentials></{action}Result></R>"),
        )
    };
    let has_token = request.header("x-aws-ec2-metadata-token") == "opened";
    match (&*request.method, &*request.target) {
        ("PUT", "/latest/api/token") => reply(200, "opened"),
        ("GET", "/latest/meta-data/iam/security-credentials/") if has_token => reply(200, "r\n"),
        ("GET", "/latest/meta-data/iam/security-credentials/r") if has_token => {
            reply(200, &json("instance", FAR))
        }
        ("GET", "/agent") => {
            reply(200, &json(&format!("pod-{}", request.header("authorization")), FAR))
        }
        ("GET", "/stale") => reply(200, &json("stale", "2000-01-01T00:00:00Z")),
        ("POST", "/") if form.contains("WebIdentityToken=good&") => {
            assumed("AssumeRoleWithWebIdentity", "web")
        }
        ("POST", "/") if form.starts_with("Action=AssumeRole&") && form.contains("RoleArn=arn") => {
            assumed("AssumeRole", &format!("role-of-{}", signer(request).0))
        }
        ("POST", "/") => {
            let error = format!(
                "<Code>InvalidIdentityToken</Code><Message>{}</Message>",
                form.replace('&', " ")
            );
            reply(400, &format!("<ErrorResponse><Error>{error}</Error></ErrorResponse>"))
        }
        ("GET", target) if target.starts_with("/bucket?") => reply(200, "<ListBucketResult/>"),
        _ => refusal(403, "AccessDenied"),
    }
}

impl Cloud {
    fn new(config: &str, credentials: &str) -> Self {
        let requests = Arc::new(Mutex::new(Vec::new()));
        let log = requests.clone();
        let mock =
            Mock::start(move |request| (answer(&request), log.lock().unwrap().push(request)).0);
        let cloud = Self { mock, home: tempfile::tempdir().unwrap(), requests };
        std::fs::create_dir(cloud.home.path().join(".aws")).unwrap();
        cloud.write(".aws/config", &cloud.expand(config));
        cloud.write(".aws/credentials", credentials);
        cloud.write("token", "good\n");
        cloud.write("bad-token", "hush");
        cloud.write("my keys", &format!("echo '{}' | sed s/ID/$1/g", json("ID", FAR)));
        cloud
    }

    fn write(&self, name: &str, text: &str) {
        std::fs::write(self.home.path().join(name), text).unwrap();
    }

    fn expand(&self, text: &str) -> String {
        text.replace("$MOCK", &self.mock.url()).replace("$HOME", self.home.path().to_str().unwrap())
    }

    /// Whatever the variables, the store, the token service and the metadata service are the mock.
    fn storage(&self, variables: &str) -> S3 {
        let words = self.expand(&format!(
            "HOME=$HOME AWS_ENDPOINT_URL=$MOCK AWS_ALLOW_HTTP=true \
             AWS_EC2_METADATA_SERVICE_ENDPOINT=$MOCK {variables}"
        ));
        S3::with_variables(words.split_whitespace().map(|word| word.split_once('=').unwrap()))
    }

    /// The key id, region and token of a request to the store.
    #[track_caller]
    fn identity(&self, variables: &str) -> String {
        self.storage(variables).names("s3://bucket".as_ref()).unwrap();
        let request = self.requests.lock().unwrap().drain(..).next_back().unwrap();
        let (id, region) = signer(&request);
        format!("{id} {region} {}", request.header("x-amz-security-token")).trim().to_owned()
    }

    /// Asserts an error with these words, and that no other identity was tried.
    #[track_caller]
    fn refuses(&self, variables: &str, words: &str) {
        let fault = self.storage(variables).names("s3://bucket".as_ref()).unwrap_err();
        let text = format!("{fault} {fault:?}");
        assert!(text.contains(words) && !text.contains("hush"), "{text}");
        for Request { target, .. } in self.requests.lock().unwrap().drain(..) {
            assert!(!target.starts_with("/latest") && !target.starts_with("/bucket"), "{target}");
        }
    }
}

fn keys(name: &str) -> String {
    format!("[{name}]\naws_access_key_id = {name}\naws_secret_access_key = hush\n")
}

#[test]
fn the_sources_have_their_usual_order() {
    let config =
        "\u{feff}[default]\r\nregion = eu-west-1\r\n[profile work]\r\nregion = ap-east-1\r\n";
    let cloud = Cloud::new(config, &(keys("default") + &keys("work")));
    let container =
        "AWS_CONTAINER_CREDENTIALS_FULL_URI=$MOCK/agent AWS_CONTAINER_AUTHORIZATION_TOKEN=a";
    let web = format!("{container} AWS_ROLE_ARN=arn AWS_WEB_IDENTITY_TOKEN_FILE=$HOME/token");
    let profile = format!("{web} AWS_PROFILE=work");
    let own = "AWS_ACCESS_KEY_ID=own AWS_SECRET_ACCESS_KEY=hush AWS_SESSION_TOKEN=t AWS_REGION=r";
    assert_eq!(cloud.identity(&format!("{profile} {own}")), "own r t");
    assert_eq!(cloud.identity(&profile), "work ap-east-1");
    assert_eq!(cloud.identity(&web), "web eu-west-1 t-web");
    assert_eq!(cloud.identity(container), "default eu-west-1");
    cloud.write(".aws/credentials", "");
    assert_eq!(cloud.identity(container), "pod-a eu-west-1 t-pod-a");
    let from_file = format!("{container} AWS_CONTAINER_AUTHORIZATION_TOKEN_FILE=$HOME/token");
    assert_eq!(cloud.identity(&from_file), "pod-good eu-west-1 t-pod-good");
    assert_eq!(cloud.identity("AWS_PROFILE=work"), "instance ap-east-1 t-instance");
    cloud.refuses("AWS_EC2_METADATA_DISABLED=True", "there are no AWS credentials");
}

#[test]
fn a_profile_may_run_a_program_or_assume_roles() {
    let config = format!(
        "[profile program]\ncredential_process = sh \"$HOME/my keys\" made\n\
         [profile role]\n{ROLE}\nsource_profile = program\n\
         [profile chained]\n{ROLE}\nsource_profile = role\n\
         [profile own]\n{ROLE}\nsource_profile = own\n\
         [profile machine]\n{ROLE}\ncredential_source = Ec2InstanceMetadata\n\
         [profile web]\n{ROLE}\nweb_identity_token_file = ~/token\n"
    );
    let cloud = Cloud::new(&config, &keys("own"));
    for (profile, id) in [
        ("program", "made"),
        ("role", "role-of-made"),
        ("chained", "role-of-role-of-made"),
        ("own", "role-of-own"),
        ("machine", "role-of-instance"),
        ("web", "web"),
    ] {
        assert_eq!(
            cloud.identity(&format!("AWS_PROFILE={profile}")),
            format!("{id} us-east-1 t-{id}")
        );
    }
}

#[test]
fn a_source_that_is_broken_or_not_supported_never_gives_way_to_another() {
    let config = format!(
        "[profile sso]\nsso_session = corp\n\
         [profile mfa]\n{ROLE}\nsource_profile = default\nmfa_serial = m\n\
         [profile via-sso]\n{ROLE}\nsource_profile = sso\n\
         [profile loop]\n{ROLE}\nsource_profile = loop\n\
         [profile orphan]\n{ROLE}\nsource_profile = none\n\
         [profile no-role]\nsource_profile = default\n\
         [profile failing]\ncredential_process = sh -c 'echo hush; echo hush >&2; exit 3'\n\
         [profile garbled]\ncredential_process = echo '\"hush\"'\n\
         [profile half]\naws_secret_access_key = hush\n"
    );
    let cloud = Cloud::new(&config, &keys("default"));
    for (variables, words) in [
        ("AWS_PROFILE=typo", "the profile \"typo\", which is in neither"),
        ("AWS_PROFILE=sso", "uses sso_session, which is not supported"),
        ("AWS_PROFILE=mfa", "uses mfa_serial"),
        ("AWS_PROFILE=via-sso", "uses sso_session"),
        ("AWS_PROFILE=loop", "is its own source_profile"),
        ("AWS_PROFILE=orphan", "needs one source_profile"),
        ("AWS_PROFILE=no-role", "and no role_arn"),
        ("AWS_PROFILE=failing", "exit status: 3"),
        ("AWS_PROFILE=garbled", "lacks AccessKeyId"),
        ("AWS_PROFILE=half", "only one of"),
        ("AWS_SECRET_ACCESS_KEY=hush", "only one of"),
        ("AWS_ROLE_ARN=arn", "only one of AWS_ROLE_ARN"),
        ("AWS_ROLE_ARN=arn AWS_WEB_IDENTITY_TOKEN_FILE=$HOME/bad-token", "InvalidIdentityToken"),
        ("AWS_ROLE_ARN=arn AWS_WEB_IDENTITY_TOKEN_FILE=$HOME/none", "cannot read"),
        (
            "AWS_CONTAINER_CREDENTIALS_FULL_URI=$MOCK/no AWS_SHARED_CREDENTIALS_FILE=/dev/null",
            "403",
        ),
        ("AWS_SHARED_CREDENTIALS_FILE=$HOME/bad-token", "line 1 is neither"),
        ("AWS_ALLOW_HTTP=maybe", "must be true or false"),
    ] {
        cloud.refuses(variables, words);
    }
}

#[test]
fn keys_are_kept_until_they_are_about_to_expire() {
    let cloud = Cloud::new("", "");
    let fetches = |path: &str| {
        let requests = cloud.requests.lock().unwrap();
        requests.iter().filter(|request| request.target == path).count()
    };
    let [lasting, stale] = ["agent", "stale"]
        .map(|path| cloud.storage(&format!("AWS_CONTAINER_CREDENTIALS_FULL_URI=$MOCK/{path}")));
    for _ in 0..200 {
        for storage in [&lasting, &stale] {
            storage.names("s3://bucket".as_ref()).unwrap();
        }
        if fetches("/stale") > 1 {
            return assert_eq!(fetches("/agent"), 1);
        }
        std::thread::sleep(std::time::Duration::from_millis(200));
    }
    panic!("the keys that had expired were never fetched again");
}

#[test]
fn a_role_is_assumed_from_a_real_token_service() {
    let (rig, config) = (Rig::with(&[1]), tempfile::NamedTempFile::new().unwrap());
    let keys = format!("aws_access_key_id = {KEY_ID}\naws_secret_access_key = {SECRET}");
    std::fs::write(
        &config,
        format!("[default]\n{ROLE}\nsource_profile = base\n[profile base]\n{keys}"),
    )
    .unwrap();
    let changes = [
        ("AWS_ACCESS_KEY_ID", ""),
        ("AWS_SECRET_ACCESS_KEY", ""),
        ("AWS_CONFIG_FILE", config.path().to_str().unwrap()),
    ];
    rig.drain(storage(rig.bucket.port, &changes), ONE_FILE).unwrap();
    assert_eq!(rig.numbers(), [1]);
}

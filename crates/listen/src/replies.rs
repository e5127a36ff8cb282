//! What each request is answered with. No reply repeats any of the request.

use hyper::header::{ALLOW, CACHE_CONTROL, CONTENT_TYPE, HeaderValue};
use hyper::{Method, Response, StatusCode};

use crate::readings::Readings;

const PLAIN: &str = "text/plain; charset=utf-8";
const PROMETHEUS: &str = "text/plain; version=0.0.4; charset=utf-8";

pub(crate) async fn reply(method: &Method, path: &str, readings: Readings) -> Response<String> {
    let unavailable = |text| plain(StatusCode::SERVICE_UNAVAILABLE, text);
    match (method, path) {
        (&Method::GET | &Method::HEAD, "/healthz") => {
            match readings.latest(|it| it.healthy).await {
                Some(true) => plain(StatusCode::OK, "healthy"),
                Some(false) => unavailable("unhealthy"),
                None => unavailable("unhealthy: there is no recent status"),
            }
        }
        (&Method::GET | &Method::HEAD, "/metrics") => {
            match readings.latest(|it| it.metrics.clone()).await.flatten() {
                Some(page) => response(StatusCode::OK, PROMETHEUS, page),
                None => unavailable("there is no recent status"),
            }
        }
        (_, "/healthz" | "/metrics") => {
            let mut refusal = plain(StatusCode::METHOD_NOT_ALLOWED, "use GET or HEAD");
            refusal.headers_mut().insert(ALLOW, HeaderValue::from_static("GET, HEAD"));
            refusal
        }
        _ => plain(StatusCode::NOT_FOUND, "there are only /healthz and /metrics"),
    }
}

fn plain(status: StatusCode, line: &str) -> Response<String> {
    response(status, PLAIN, format!("{line}\n"))
}

fn response(status: StatusCode, content_type: &'static str, body: String) -> Response<String> {
    let mut response = Response::new(body);
    *response.status_mut() = status;
    response.headers_mut().insert(CONTENT_TYPE, HeaderValue::from_static(content_type));
    response.headers_mut().insert(CACHE_CONTROL, HeaderValue::from_static("no-store"));
    response
}

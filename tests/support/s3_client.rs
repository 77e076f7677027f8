//! object_store's S3 client for a server on loopback, over plain HTTP. Its own transport needs TLS built.

use async_trait::async_trait;
use http_body_util::BodyExt;
use object_store::{
    ClientOptions,
    aws::AmazonS3Builder,
    client::{
        HttpClient, HttpConnector, HttpError, HttpErrorKind, HttpRequest, HttpResponse,
        HttpResponseBody, HttpService,
    },
};
use reqwest::{Body, Client};

pub(crate) const BUCKET: &str = "files";
pub(crate) const USER: &str = "testuser";
pub(crate) const SECRET: &str = "testsecret";

/// With an endpoint and credentials, the client asks no other address.
pub(crate) fn builder(port: u16) -> AmazonS3Builder {
    AmazonS3Builder::new()
        .with_endpoint(format!("http://127.0.0.1:{port}"))
        .with_allow_http(true)
        .with_region("us-east-1")
        .with_bucket_name(BUCKET)
        .with_access_key_id(USER)
        .with_secret_access_key(SECRET)
        .with_unsigned_payload(true)
        .with_http_connector(PlainHttp(Client::builder().no_proxy().build().unwrap()))
}

#[derive(Clone, Debug)]
struct PlainHttp(Client);

impl HttpConnector for PlainHttp {
    fn connect(&self, _: &ClientOptions) -> object_store::Result<HttpClient> {
        Ok(HttpClient::new(self.clone()))
    }
}

#[async_trait]
impl HttpService for PlainHttp {
    async fn call(&self, request: HttpRequest) -> Result<HttpResponse, HttpError> {
        let failed = |error: reqwest::Error| HttpError::new(HttpErrorKind::Interrupted, error);
        let request = reqwest::Request::try_from(request.map(Body::wrap)).map_err(failed)?;
        let response = self.0.execute(request).await.map_err(failed)?;
        let response = axum::http::Response::<Body>::from(response);
        Ok(response.map(|body| HttpResponseBody::new(body.map_err(failed))))
    }
}

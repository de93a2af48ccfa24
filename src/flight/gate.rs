//! What every Flight call passes before its message is read: log-in, and a budget for the message.
//!
//! tonic buffers a whole message before it calls a handler, so the handlers would be too late.

use std::convert::Infallible;
use std::sync::Arc;
use std::task::{Context, Poll};

use arrow_flight::flight_service_server::FlightServiceServer;
use futures::future::BoxFuture;
use sha2::{Digest, Sha256};
use tonic::Status;
use tonic::body::Body;
use tonic::server::NamedService;

use super::connection::{Connection, Identity};
use super::service::Service;
use super::upload::Upload;
use crate::error::{Result, error};

#[derive(Clone)]
pub struct Gate(pub Arc<Service>);

impl NamedService for Gate {
    const NAME: &str = FlightServiceServer::<Service>::NAME;
}

impl tower::Service<http::Request<Body>> for Gate {
    type Response = http::Response<Body>;
    type Error = Infallible;
    type Future = BoxFuture<'static, Result<Self::Response, Infallible>>;

    fn poll_ready(&mut self, _: &mut Context) -> Poll<Result<(), Infallible>> {
        Poll::Ready(Ok(()))
    }

    fn call(&mut self, request: http::Request<Body>) -> Self::Future {
        let (service, (mut head, body)) = (self.0.clone(), request.into_parts());
        Box::pin(async move {
            match identify(&service, &head).await {
                Ok(identity) => head.extensions.insert(identity),
                Err(error) => {
                    let refusal = Status::from(error);
                    service.calls.refused(head.uri.path(), refusal.code());
                    return Ok(refusal.into_http());
                }
            };
            let limit = service.max_message_bytes;
            let body = Upload::new(body, &service.engine, limit);
            let mut flight =
                FlightServiceServer::from_arc(service).max_decoding_message_size(limit);
            flight.call(http::Request::from_parts(head, body)).await
        })
    }
}

async fn identify(service: &Service, head: &http::request::Parts) -> Result<Identity> {
    let connection = head.extensions.get::<Arc<Connection>>().cloned();
    let connection = connection.ok_or_else(|| error!(Internal, "a call has no connection"))?;
    let header = head.headers.get("authorization").and_then(|value| value.to_str().ok());
    let mut claims = service.login.identify(header, connection.peer).await?;
    // With mutual TLS and no other log-in, each certificate is a user.
    if let Some(certificate) = &connection.certificate
        && !service.login.is_required()
    {
        claims.user = format!("certificate {}", hex::encode(&Sha256::digest(certificate)[..16]));
    }
    connection.place.keep();
    Ok(Identity { claims, connection })
}

//! A lake's files at `http://` and `https://` URLs. As in DuckDB, a URL is sent as it stands, with
//! no credentials.

use std::ops::Range;

use bytes::Bytes;
use http::header::{CONTENT_RANGE, RANGE};
use http::{StatusCode, Uri};
use object_store::client::{HttpClient, HttpConnector, HttpRequestBody, ReqwestConnector};
use parking_lot::Mutex;
use percent_encoding::{AsciiSet, CONTROLS, utf8_percent_encode};

use super::{check_size, missing_file};
use crate::error::{Error, Result, bail, error, with_causes};
use crate::store::client_options;

/// What no request line can hold.
const UNSENDABLE: &AsciiSet = &CONTROLS.add(b' ').add(b'"').add(b'<').add(b'>').add(b'`');

/// Made at the first use.
#[derive(Debug, Default)]
pub struct WebClient(Mutex<Option<HttpClient>>);

#[derive(Clone, Debug)]
pub struct WebFile {
    client: HttpClient,
    url: Uri,
}

impl WebClient {
    pub fn file(&self, url: &str) -> Result<WebFile> {
        let url = utf8_percent_encode(url, UNSENDABLE).to_string().parse();
        let url = url.map_err(|e| error!(Unsupported, "its URL is malformed: {e}"))?;
        let mut slot = self.0.lock();
        let client = match slot.take() {
            Some(client) => client,
            None => ReqwestConnector::default()
                .connect(&client_options().with_allow_http(true))
                .map_err(|e| unreachable(&e))?,
        };
        Ok(WebFile { client: slot.insert(client).clone(), url })
    }
}

impl WebFile {
    pub fn is_url(path: &str) -> bool {
        path.starts_with("http://") || path.starts_with("https://")
    }

    /// Fails unless the file has `size` bytes.
    pub async fn read(&self, range: Range<u64>, size: u64) -> Result<Bytes> {
        if range.is_empty() {
            return Ok(Bytes::new());
        }
        let wanted = format!("{}-{}", range.start, range.end - 1);
        let request = http::Request::get(&self.url).header(RANGE, format!("bytes={wanted}"));
        let request = request.body(HttpRequestBody::empty()).map_err(|e| unreachable(&e))?;
        let reply = self.client.execute(request).await.map_err(|e| unreachable(&e))?;
        let (head, body) = reply.into_parts();
        let bytes = async { body.bytes().await.map_err(|e| unreachable(&e)) };
        match head.status {
            StatusCode::NOT_FOUND | StatusCode::GONE => Err(missing_file()),
            // A server may ignore the range, and send everything.
            StatusCode::OK => {
                let whole = bytes.await?;
                check_size(whole.len() as u64, size)?;
                Ok(whole.slice(range.start as usize..range.end as usize))
            }
            StatusCode::PARTIAL_CONTENT | StatusCode::RANGE_NOT_SATISFIABLE => {
                let header = head.headers.get(CONTENT_RANGE).and_then(|value| value.to_str().ok());
                let (sent, total) =
                    header.and_then(|text| text.split_once('/')).unwrap_or_default();
                total.parse().map_or(Ok(()), |total| check_size(total, size))?;
                let bytes = bytes.await?;
                if sent != format!("bytes {wanted}")
                    || bytes.len() as u64 != range.end - range.start
                {
                    bail!(Unavailable, "its server sent other bytes than were asked for");
                }
                Ok(bytes)
            }
            other => bail!(Unavailable, "its server answered {other}"),
        }
    }
}

fn unreachable(cause: &(dyn std::error::Error + 'static)) -> Error {
    error!(Unavailable, "{}", with_causes(cause))
}

//! An HTTP server on loopback that remembers what it was sent.

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex};

use serde_json::Value;

#[derive(Debug, Clone)]
pub struct Request {
    pub method: String,
    pub path: String,
    /// By lower-case name.
    pub headers: BTreeMap<String, String>,
    pub body: String,
    pub at: std::time::Instant,
}

impl Request {
    pub fn json(&self) -> Value {
        serde_json::from_str(&self.body).unwrap_or_default()
    }
}

#[derive(Clone)]
pub enum Answer {
    Is(u16, String),
    WithHeader(u16, String),
    /// A 200 with this header and these bytes.
    Page(&'static str, Vec<u8>),
    Never,
}

impl From<u16> for Answer {
    fn from(status: u16) -> Self {
        Self::Is(status, String::new())
    }
}

pub struct Server {
    pub url: String,
    seen: Arc<Mutex<Vec<Request>>>,
    inner: Arc<tiny_http::Server>,
}

impl Server {
    /// `answer` gets each request, and those that came before it.
    pub fn new(answer: impl Fn(&Request, &[Request]) -> Answer + Send + 'static) -> Self {
        let inner = Arc::new(tiny_http::Server::http("127.0.0.1:0").unwrap());
        let server = Self {
            url: format!("http://{}", inner.server_addr()),
            seen: Arc::default(),
            inner: inner.clone(),
        };
        let seen = server.seen.clone();
        std::thread::spawn(move || {
            let mut unanswered = Vec::new();
            for mut incoming in inner.incoming_requests() {
                let headers = incoming.headers().iter().map(|header| {
                    (
                        header.field.to_string().to_lowercase(),
                        header.value.to_string(),
                    )
                });
                let method = incoming.method().to_string();
                let path = incoming.url().into();
                let headers = headers.collect();
                let body = std::io::read_to_string(incoming.as_reader()).unwrap();
                let request = Request {
                    method,
                    path,
                    headers,
                    body,
                    at: std::time::Instant::now(),
                };
                let answer = answer(&request, &seen.lock().unwrap());
                seen.lock().unwrap().push(request);
                let reply =
                    |status, body| tiny_http::Response::from_string(body).with_status_code(status);
                let _ = match answer {
                    Answer::Is(status, body) => incoming.respond(reply(status, body)),
                    Answer::WithHeader(status, headers) => {
                        let headers = headers
                            .lines()
                            .map(|header| header.parse::<tiny_http::Header>().unwrap());
                        incoming.respond(
                            headers.fold(reply(status, String::new()), |reply, header| {
                                reply.with_header(header)
                            }),
                        )
                    }
                    Answer::Page(header, body) => incoming.respond(
                        tiny_http::Response::from_data(body)
                            .with_header(header.parse::<tiny_http::Header>().unwrap()),
                    ),
                    Answer::Never => {
                        unanswered.push(incoming);
                        continue;
                    }
                };
            }
        });
        server
    }

    /// Gives these answers in turn, and then the last for ever.
    pub fn scripted(answers: &[Answer]) -> Self {
        let answers = answers.to_vec();
        Self::new(move |_, earlier| answers[earlier.len().min(answers.len() - 1)].clone())
    }

    pub fn seen(&self) -> Vec<Request> {
        self.seen.lock().unwrap().clone()
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        self.inner.unblock();
    }
}

//! Just enough HTTP/1.1 to send and see exact bytes.

use std::io::{self, BufRead, BufReader, Read, Write};
use std::net::TcpStream;
use std::time::Duration;

use serde_json::Value;

/// A request or a reply.
#[derive(Clone, Debug, Default)]
pub struct Message {
    pub line: String,
    pub headers: Vec<(String, String)>,
    pub body: Vec<u8>,
}

impl Message {
    pub fn read_head(reader: &mut impl BufRead) -> io::Result<Self> {
        let mut lines = reader.lines();
        let mut message =
            Self { line: lines.next().ok_or(io::ErrorKind::UnexpectedEof)??, ..Self::default() };
        for line in lines {
            let line = line?;
            let Some((name, value)) = line.split_once(':') else { break };
            message.headers.push((name.to_lowercase(), value.trim().into()));
        }
        Ok(message)
    }

    pub fn read(reader: &mut impl BufRead) -> io::Result<Self> {
        let mut message = Self::read_head(reader)?;
        message.read_rest(reader)?;
        Ok(message)
    }

    pub fn read_rest(&mut self, reader: &mut impl BufRead) -> io::Result<()> {
        if self.header("transfer-encoding").is_empty() {
            reader.take(self.header("content-length").parse().unwrap_or(0)).read_to_end(&mut self.body)?;
        } else {
            while self.read_chunk(reader)? {}
        }
        Ok(())
    }

    pub fn read_chunk(&mut self, reader: &mut impl BufRead) -> io::Result<bool> {
        let mut line = String::new();
        reader.read_line(&mut line)?;
        let size = u64::from_str_radix(line.trim(), 16).map_err(io::Error::other)?;
        reader.take(size).read_to_end(&mut self.body)?;
        reader.read_line(&mut line)?;
        Ok(size > 0)
    }

    pub fn header(&self, name: &str) -> &str {
        self.headers.iter().find(|(known, _)| known == name).map_or("", |(_, value)| value)
    }

    pub fn target(&self) -> &str {
        self.line.split(' ').nth(1).unwrap()
    }

    pub fn status(&self) -> u16 {
        self.target().parse().unwrap()
    }

    pub fn text(&self) -> String {
        String::from_utf8_lossy(&self.body).into()
    }

    pub fn json(&self) -> Value {
        serde_json::from_slice(&self.body).unwrap_or_else(|_| panic!("not JSON: {}", self.text()))
    }
}

/// Sends a request such as `GET /path`, with a Host and a length unless `headers` has them.
pub fn open(port: u16, request: &str, headers: &[&str], body: &[u8]) -> BufReader<TcpStream> {
    let mut socket = TcpStream::connect(("127.0.0.1", port)).unwrap();
    // Only a hung test waits this long.
    socket.set_read_timeout(Some(Duration::from_secs(60))).unwrap();
    socket.set_nodelay(true).unwrap();
    let usual = [format!("host: 127.0.0.1:{port}"), format!("content-length: {}", body.len())];
    let is_given =
        |usual: &str| headers.iter().any(|given| given.split(':').next() == usual.split(':').next());
    let lines =
        usual.iter().map(String::as_str).filter(|usual| !is_given(usual)).chain(headers.iter().copied());
    let head: String = lines.flat_map(|line| [line, "\r\n"]).collect();
    _ = socket.write_all(&[format!("{request} HTTP/1.1\r\n{head}\r\n").as_bytes(), body].concat());
    BufReader::new(socket)
}

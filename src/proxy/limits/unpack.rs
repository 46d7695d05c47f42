//! Unpacks a compressed request, up to a limit.

use std::io::{self, Read};

use flate2::read::{MultiGzDecoder, ZlibDecoder};
use http::HeaderMap;
use http::header::CONTENT_ENCODING;
use ruzstd::decoding::StreamingDecoder;

use crate::conversation::Error;

#[derive(Clone, Copy)]
pub enum Compression {
    Gzip,
    Deflate,
    Zstd,
}

impl Compression {
    /// Reads a request's `Content-Encoding`, and removes it.
    pub fn take(headers: &mut HeaderMap) -> Result<Option<Self>, Error> {
        let Some(name) = headers.remove(CONTENT_ENCODING) else { return Ok(None) };
        match &*name.as_bytes().to_ascii_lowercase() {
            b"" | b"identity" => Ok(None),
            b"gzip" | b"x-gzip" => Ok(Some(Self::Gzip)),
            b"deflate" => Ok(Some(Self::Deflate)),
            b"zstd" => Ok(Some(Self::Zstd)),
            _ => Err(Error::client(415, "the request's Content-Encoding is not gzip, deflate or zstd")),
        }
    }

    /// `None` if the result would be larger than `limit`.
    pub fn unpack(self, packed: &[u8], limit: usize) -> Result<Option<Vec<u8>>, Error> {
        let (mut bytes, most) = (Vec::new(), limit as u64 + 1);
        let outcome = match self {
            Self::Gzip => MultiGzDecoder::new(packed).take(most).read_to_end(&mut bytes).map(drop),
            Self::Deflate => ZlibDecoder::new(packed).take(most).read_to_end(&mut bytes).map(drop),
            Self::Zstd => read_zstd_frames(packed, most, &mut bytes),
        };
        outcome.map_err(|cause| {
            Error::client(
                400,
                format!("the request cannot be unpacked as its Content-Encoding says: {cause}"),
            )
        })?;
        Ok((bytes.len() <= limit).then_some(bytes))
    }
}

fn read_zstd_frames(mut packed: &[u8], most: u64, bytes: &mut Vec<u8>) -> io::Result<()> {
    while !packed.is_empty() && (bytes.len() as u64) < most {
        let frame = StreamingDecoder::new(&mut packed).map_err(io::Error::other)?;
        frame.take(most - bytes.len() as u64).read_to_end(bytes)?;
    }
    Ok(())
}

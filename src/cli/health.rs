//! `health`: a check for images that have no curl.

use std::net::{Ipv4Addr, Ipv6Addr};
use std::time::Duration;

use http::HeaderMap;

use super::embedded::client_of;
use crate::config::{Config, Upstream};

pub async fn run(config: Config, needs_backend: bool) -> Result<(), String> {
    let mut address = config.listen;
    if address.ip().is_unspecified() {
        address.set_ip(if address.is_ipv4() {
            Ipv4Addr::LOCALHOST.into()
        } else {
            Ipv6Addr::LOCALHOST.into()
        });
    }
    let route = if needs_backend { "/_proxy/ready" } else { "/_proxy/health" };
    let client = client_of(Upstream::parse(&address.to_string())?)?;
    match client.fetch(route, HeaderMap::new(), None, Duration::from_secs(4)).await {
        Ok((status, body)) if status.is_success() && !body.starts_with(r#"{"status":"#) => {
            Err(format!("what answers at http://{address} is not this proxy"))
        }
        Ok((status, _)) if status.is_success() => {
            super::print("ok");
            Ok(())
        }
        Ok((status, _)) => Err(format!("http://{address}{route} answered {status}")),
        Err(_) => {
            Err(format!("no proxy answers at http://{address}; check that it is running, and --listen"))
        }
    }
}

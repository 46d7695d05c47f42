//! SGLang. It imitates Ollama's routes, but those ignore tools, formats and long replies.

use crate::backend::models::by_entry;
use crate::backend::quirks::Quirks;
use crate::backend::server::{Detection, Probe, ProbeResponse, Profile, Server};
use crate::conversation::{Dialect, ThinkingControl};

pub static SERVER: Server = Server {
    name: "sglang",
    fingerprints: &[
        (Probe::Show, by_show),
        (Probe::Models, |response| by_entry(&SERVER, response, |entry| entry.get("owned_by").is("sglang"))),
    ],
    quirks: Quirks {
        dialect: Dialect { thinking: ThinkingControl::Template, ..Dialect::LOCAL },
        takes_only_functions: false,
        needs_max_tokens: true,
        unsupported_route: Some("/api/chat"),
        ..Quirks::SELF_HOSTED
    },
    window_setting: "--context-length 32768",
    ..Server::GENERIC
};

fn by_show(response: &ProbeResponse) -> Option<Detection> {
    let [details, info] = response.body.pick(["details", "model_info"]);
    if !details.get("format").is("sglang") {
        return None;
    }
    let window =
        info.members().find(|(key, _)| key.ends_with("context_length")).and_then(|(_, size)| size.number());
    Profile { window, ..Profile::of(&SERVER) }.known()
}

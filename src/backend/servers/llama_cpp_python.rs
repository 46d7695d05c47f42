//! llama-cpp-python's server, whose plain chat formats ignore tools without a word.

use crate::backend::quirks::Quirks;
use crate::backend::server::{Detection, Probe, ProbeResponse, Profile, Server};
use crate::conversation::{Dialect, SchemaFormat, ThinkingControl};
use crate::json::Json;

pub static SERVER: Server = Server {
    name: "llama-cpp-python",
    fingerprints: &[(Probe::Models, detect)],
    quirks: Quirks {
        dialect: Dialect { schema: SchemaFormat::Bare, thinking: ThinkingControl::None, ..Dialect::LOCAL },
        ignores_choice_none: true,
        ..Quirks::SELF_HOSTED
    },
    window_setting: "--n_ctx 32768",
    ..Server::GENERIC
};

fn detect(response: &ProbeResponse) -> Option<Detection> {
    let has_mark = |entry: &Json| entry.get("owned_by").is("me") && entry.get("permissions").is_array();
    response.body.get("data").items().find(has_mark)?;
    Profile { lacks_tools: true, ..Profile::of(&SERVER) }.known()
}

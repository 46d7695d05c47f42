//! llama-cpp-python's server, whose plain chat formats ignore tools without a word.

use super::server::{Evidence, Probe, Profile, Quirks, Recognition, Server};
use crate::json::Json;
use crate::model::{Dialect, SchemaSpelling, ThinkingControl};

pub static SERVER: Server = Server {
    name: "llama-cpp-python",
    signs: &[(Probe::Models, recognise)],
    quirks: Quirks {
        dialect: Dialect { schema: SchemaSpelling::Bare, thinking: ThinkingControl::None, ..Dialect::LOCAL },
        ignores_choice_none: true,
        ignores_named_choice: true,
        ..Quirks::SELF_HOSTED
    },
    window_setting: "--n_ctx 32768",
    ..Server::GENERIC
};

fn recognise(evidence: &Evidence) -> Option<Recognition> {
    let has_mark = |entry: &Json| entry.get("owned_by").is("me") && entry.get("permissions").is_array();
    evidence.body.get("data").items().find(has_mark)?;
    Profile { lacks_tools: true, ..Profile::of(&SERVER) }.known()
}

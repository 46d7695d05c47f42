//! llama.cpp's server. KoboldCpp and TabbyAPI answer its `/props` too, and are served well as it.

use percent_encoding::{NON_ALPHANUMERIC, utf8_percent_encode};

use crate::backend::error_class::ErrorClass;
use crate::backend::fallback::Fallback;
use crate::backend::quirks::Quirks;
use crate::backend::server::{Detection, Probe, ProbeResponse, Profile, Server};
use crate::conversation::{Dialect, ThinkingControl};

pub static SERVER: Server = Server {
    name: "llama-server",
    fingerprints: &[(Probe::Props, detect)],
    quirks: Quirks {
        dialect: Dialect { thinking: ThinkingControl::Template, ignores_summaries: true, ..Dialect::LOCAL },
        ignores_choice_none: true,
        forces_declared_names: true,
        lacks_stored_history: true,
        parser_errors: Some(&[]),
        ..Quirks::SELF_HOSTED
    },
    errors: &[
        ("failed to parse input at pos", ErrorClass::Parser),
        ("output that does not match the expected", ErrorClass::Parser),
        ("invalid diff:", ErrorClass::Parser),
        ("prefill is incompatible", ErrorClass::Needs(Fallback::SimpleMessages)),
        ("of tool must be 'function'", ErrorClass::Needs(Fallback::SimpleTools)),
        ("param requires --jinja", ErrorClass::Needs(Fallback::Prompt)),
        ("failed to parse tool call arguments", ErrorClass::Needs(Fallback::SimpleMessages)),
        ("schema conversion failed", ErrorClass::Needs(Fallback::SimpleTools)),
        ("failed to parse grammar", ErrorClass::Needs(Fallback::SimpleTools)),
    ],
    closes_after_stream: Some("llama.cpp"),
    window_setting: "-c 32768",
    ..Server::GENERIC
};

fn detect(response: &ProbeResponse) -> Option<Detection> {
    let keys = [
        "role",
        "chat_template_caps",
        "chat_template",
        "default_generation_settings",
        "model_path",
        "modalities",
    ];
    let [role, caps, template, settings, path, modalities] = response.body.pick(keys);
    if role.is("router") {
        let model = utf8_percent_encode(response.model, NON_ALPHANUMERIC);
        return Some(Detection::AskAgain(format!("/props?model={model}")));
    }
    caps.or(template).or(settings).present()?;
    let lacks_tools = match caps.present() {
        Some(caps) => {
            caps.pick(["supports_tools", "supports_tool_calls"]).iter().any(|supports| supports.is_false())
        }
        None => template.is_string() && !template.raw().contains("tools"),
    };
    let is_level =
        |word: &&str| word.trim_start_matches(['I', 'i']).starts_with(['Q', 'q']) && word.contains('_');
    Profile {
        lacks_tools,
        window: settings.get("n_ctx").number(),
        has_vision: modalities.get("vision").is_true(),
        quantisation: path.word().rsplit(['-', '.', '/']).find(is_level).map(Into::into),
        repeat_penalty: settings.get("params").get("repeat_penalty").raw().parse().ok(),
        ..Profile::of(&SERVER)
    }
    .known()
}

//! The fields that say how large the window is, and what becomes of a prompt that does not fit.

use crate::json::{Json, Object};

/// Whether the client has made either choice itself.
pub fn sets_window(request: Json) -> bool {
    let [options, truncate] = request.pick(["options", "truncate"]);
    !options.get("num_ctx").or(truncate).is_null()
}

pub fn with_window(request: Json, tokens: Option<u64>, forbids_cut: bool) -> String {
    let options = tokens.map(|tokens| Object::of(request.get("options")).with("num_ctx", tokens));
    Object::of(request).maybe("options", options).maybe("truncate", forbids_cut.then_some(false)).into_text()
}

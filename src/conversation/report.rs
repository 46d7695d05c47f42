//! A backend's report of an error, in any of the shapes that servers give one.

use std::borrow::Cow;

use crate::json::Json;

/// The error's own object, or its bare words.
#[derive(Clone, Copy)]
pub struct Report<'a>(pub Json<'a>);

impl<'a> Report<'a> {
    pub fn in_body(body: &'a str) -> Self {
        Self(Json::new(body).get("error").or(Json::new(body)))
    }

    /// Where it has no message, this is all of it.
    pub fn message(self) -> Cow<'a, str> {
        let [message, detail] = self.0.pick(["message", "detail"]);
        message.or(detail).or(self.0).text_or_raw()
    }

    /// OpenRouter keeps the words of the server behind it apart.
    pub fn words_behind(self) -> Cow<'a, str> {
        self.0.get("metadata").get("raw").text_or_raw()
    }
}

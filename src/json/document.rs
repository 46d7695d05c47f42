//! A large object that is read several times, and skimmed only once.

use std::ops::{Deref, Range};
use std::sync::Arc;

use super::{Json, Object, place};

/// More than any real request has. The places of very many members would take more memory than their text.
const MAX_PLACES: usize = 64;

#[derive(Clone)]
pub struct Document {
    text: Arc<String>,
    /// Where each member's key and value stand, unless there are too many.
    places: Option<Box<[[Range<usize>; 2]]>>,
}

impl Document {
    /// `None` unless the text is one whole object.
    pub fn parse(text: &Arc<String>) -> Option<Self> {
        let mut members = Json::new(text).members();
        let places: Option<_> = members
            .by_ref()
            .take(MAX_PLACES)
            .map(|(key, value)| Some([place(text.as_bytes(), key)?, place(text.as_bytes(), value.raw())?]))
            .collect();
        let has_more = members.by_ref().count() > 0;
        members.is_whole().then(|| Self { text: text.clone(), places: places.filter(|_| !has_more) })
    }

    pub fn text(&self) -> &Arc<String> {
        &self.text
    }

    pub fn object(&self) -> Object<'_> {
        let source = Json::new(&self.text);
        let Some(places) = &self.places else { return Object::of(source) };
        let members = places.iter().cloned().map(|[key, value]| (&self.text[key], Json(&self.text[value])));
        Object::with_source(members, source)
    }
}

impl Deref for Document {
    type Target = str;

    fn deref(&self) -> &str {
        &self.text
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_document_has_all_its_members_however_many() {
        for count in [0, 1, MAX_PLACES, MAX_PLACES + 1] {
            let members: Vec<_> = (0..count).map(|number| format!(r#""é{number}": [{number}]"#)).collect();
            let text = format!(" {{{}}}\n", members.join(", "));
            let document = Document::parse(&text.clone().into()).unwrap();
            assert_eq!(document.object().members().count(), count);
            assert!(document.object().members().eq(Json::new(&text).members()));
            assert_eq!(document.object().into_text(), text.trim());
            assert!(Document::parse(&text.replace('}', "").into()).is_none());
        }
    }
}

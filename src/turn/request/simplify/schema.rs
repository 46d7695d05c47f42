//! A JSON Schema cut down to types, properties and choices. The rest moves into the descriptions, where
//! the model still reads it.

use indexmap::IndexMap;

use crate::json::{self, Json, Object, Raw, array};

const MAX_DEPTH: usize = 32;
/// How much references may add to a schema, since a few nested ones can stand for gigabytes.
const MAX_INLINED: usize = 64 << 10;
/// Keywords that tell a model nothing.
const SILENT: [&str; 7] = ["$schema", "$id", "$comment", "$anchor", "$defs", "definitions", "title"];

pub fn simplify(schema: Json) -> String {
    // Many small tools must not each grow to the limit.
    let room = MAX_INLINED.min(8 * schema.raw().len());
    let mut simple = Simplifier { root: schema, open: Vec::new(), room }.schema(schema, 0);
    simple.kind = Json::new("\"object\"");
    simple.write().or("properties", json::EMPTY_OBJECT).to_string()
}

#[derive(Default)]
struct Schema<'a> {
    kind: Json<'a>,
    /// The description, and then each keyword that has moved there.
    notes: Vec<String>,
    properties: IndexMap<&'a str, Self>,
    required: Vec<Json<'a>>,
    items: Option<Box<Self>>,
    values: Vec<Json<'a>>,
}

struct Simplifier<'a> {
    root: Json<'a>,
    /// The references that are being followed.
    open: Vec<&'a str>,
    room: usize,
}

impl<'a> Simplifier<'a> {
    fn schema(&mut self, source: Json<'a>, depth: usize) -> Schema<'a> {
        let mut schema = Schema::default();
        self.add(&mut schema, source, depth);
        schema
    }

    /// Adds what `source` says to `schema`, which is also what `$ref` and `allOf` mean.
    fn add(&mut self, schema: &mut Schema<'a>, source: Json<'a>, depth: usize) {
        let deeper = depth + 1;
        for (keyword, value) in source.members() {
            match keyword {
                _ if SILENT.contains(&keyword) => {}
                "description" => schema.notes.insert(0, value.text().into()),
                "type" if value.is_string() => schema.kind = value,
                "type" => {
                    schema.kind = value.items().find(|kind| !kind.is("null")).unwrap_or_default();
                    schema.note(keyword, value);
                }
                "required" if value.is_array() => schema.required.extend(value.items()),
                "enum" if value.is_array() => schema.values = value.items().collect(),
                "const" => schema.values = vec![value],
                _ if depth >= MAX_DEPTH => schema.note(keyword, value),
                "properties" => {
                    schema
                        .properties
                        .extend(value.members().map(|(name, one)| (name, self.schema(one, deeper))));
                }
                "items" if value.is_object() => schema.items = Some(self.schema(value, deeper).into()),
                "anyOf" | "oneOf" if depth > 0 => {
                    let branches = value.items().map(|one| self.schema(one, deeper)).collect();
                    schema.take_first_type(branches);
                    schema.note(keyword, value);
                }
                "anyOf" | "oneOf" => {
                    // The arguments must be one object, so it takes what any alternative would.
                    for (name, property) in value.items().flat_map(|one| self.schema(one, deeper).properties)
                    {
                        schema.properties.entry(name).or_insert(property);
                    }
                    schema.note(keyword, value);
                }
                "allOf" => value.items().for_each(|one| self.add(schema, one, deeper)),
                "$ref" => match self.follow(value.word()) {
                    Some(target) => {
                        self.open.push(value.word());
                        self.add(schema, target, deeper);
                        self.open.pop();
                    }
                    None => {
                        // What refers to itself, or is too large to copy, is nearly always an object.
                        schema.kind = schema.kind.or(Json::new(r#""object""#));
                        schema.note(keyword, value);
                    }
                },
                _ => schema.note(keyword, value),
            }
        }
    }

    /// What a reference points at, unless that is elsewhere, holds the reference itself, or is too much.
    fn follow(&mut self, reference: &str) -> Option<Json<'a>> {
        let path = reference.strip_prefix("#/").filter(|_| !self.open.contains(&reference))?;
        // Each search costs time, whether it finds anything or not.
        self.room = self.room.checked_sub(64.max(self.root.raw().len() / 1024))?;
        let target = path
            .split('/')
            .fold(self.root, |node, step| node.get(&step.replace("~1", "/").replace("~0", "~")));
        self.room = self.room.checked_sub(target.raw().len())?;
        target.is_object().then_some(target)
    }
}

impl<'a> Schema<'a> {
    fn note(&mut self, keyword: &str, value: Json) {
        self.notes.push(format!("({keyword}: {})", json::respace(value.raw(), " ")));
    }

    /// Becomes the first of these alternatives that is not null, and takes in the others of the same type.
    fn take_first_type(&mut self, branches: Vec<Self>) {
        let mut branches = branches.into_iter().filter(|branch| !branch.kind().is("null"));
        let Some(mut first) = branches.next() else { return };
        let kind = first.kind();
        for other in branches.filter(|branch| branch.kind() == kind) {
            if other.values.is_empty() || first.values.is_empty() {
                first.values.clear();
            } else {
                first.values.extend(other.values);
            }
            first.required.retain(|name| other.required.contains(name));
            for (name, property) in other.properties {
                // Alternatives may each fix the property that tells them apart.
                match first.properties.get_mut(name) {
                    Some(known) if property.values.is_empty() => known.values.clear(),
                    Some(known) if !known.values.is_empty() => known.values.extend(property.values),
                    Some(_) => {}
                    None => drop(first.properties.insert(name, property)),
                }
            }
        }
        self.kind = self.kind.or(kind);
        self.notes.append(&mut first.notes);
        self.values.append(&mut first.values);
        self.required.append(&mut first.required);
        self.properties.append(&mut first.properties);
        self.items = self.items.take().or(first.items);
    }

    /// Its type, or else the one that its keywords show. Some templates fail on a property that has none.
    fn kind(&self) -> Json<'a> {
        let shown = match self.values.first().and_then(|value| value.raw().bytes().next()) {
            Some(b'0'..=b'9' | b'-') => r#""number""#,
            Some(b't' | b'f') => r#""boolean""#,
            Some(b'n') if self.values.len() == 1 => r#""null""#,
            _ if !self.properties.is_empty() => r#""object""#,
            _ if self.items.is_some() => r#""array""#,
            _ => r#""string""#,
        };
        self.kind.or(Json::new(shown))
    }

    fn write(&self) -> Object<'a> {
        // To a grammar, an empty list of properties would forbid them all.
        let has_properties = !self.properties.is_empty();
        let properties: Vec<_> =
            self.properties.iter().map(|(name, schema)| format!("\"{name}\":{}", schema.write())).collect();
        let items = self.items.as_ref().map(|items| items.write());
        let list = |values: &[Json<'a>]| (!values.is_empty()).then(|| array(values.iter().copied()));
        Object::default()
            .with("type", self.kind())
            .maybe(
                "description",
                (!self.notes.is_empty())
                    .then(|| Raw(Raw::from(&*self.notes.join(" ")).0.into_owned().into())),
            )
            .maybe("properties", has_properties.then(|| Raw(format!("{{{}}}", properties.join(",")).into())))
            .maybe("required", list(&self.required))
            .maybe("items", items.or_else(|| self.kind.is("array").then(Object::default)))
            .maybe("enum", list(&self.values))
    }
}

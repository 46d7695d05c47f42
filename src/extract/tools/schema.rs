//! What a tool's JSON Schema says of one value's type. It validates nothing, and fetches nothing.

use serde_json::Value as Node;

use crate::extract::syntax::value::{Members, Value, is_number};

/// The most alternatives followed for one value, which bounds cycles and blow-ups alike.
const MAX_BRANCHES: usize = 256;
/// The most entries of an `enum` or a type list that are looked at for each value.
const MAX_LISTED: usize = 64;

/// The schemas that one value may follow, with `$ref`, `anyOf`, `oneOf` and `allOf` unfolded.
#[derive(Clone)]
pub struct Schema<'s> {
    root: &'s Node,
    /// The first `starts` of them are those that the others were unfolded from.
    branches: Vec<&'s Node>,
    starts: usize,
}

impl<'s> Schema<'s> {
    pub fn new(root: &'s Node) -> Self {
        Self::unfold(root, vec![root], &|_| true)
    }

    /// The schema of a tool that was not declared.
    pub fn none() -> Self {
        Self { root: &Node::Null, branches: Vec::new(), starts: 0 }
    }

    /// Follows references, and the alternatives that are `possible`. If none of a union's are, it follows all.
    fn unfold(root: &'s Node, mut branches: Vec<&'s Node>, possible: &dyn Fn(&'s Node) -> bool) -> Self {
        let (starts, mut next) = (branches.len(), 0);
        while let Some(&node) = branches.get(next) {
            let mut chosen: Vec<_> = alternatives(node).filter(|one| possible(one)).collect();
            if chosen.is_empty() {
                chosen.extend(alternatives(node));
            }
            let parts = node["allOf"].as_array().into_iter().flatten().take(MAX_BRANCHES);
            for branch in target(root, node).into_iter().chain(chosen).chain(parts) {
                if branches.len() < MAX_BRANCHES && !branches.iter().any(|seen| std::ptr::eq(*seen, branch)) {
                    branches.push(branch);
                }
            }
            next += 1;
        }
        Self { root, branches, starts }
    }

    fn child(&self, pick: impl Fn(&'s Node) -> Option<&'s Node>) -> Self {
        Self::unfold(self.root, self.branches.iter().copied().filter_map(pick).collect(), &|_| true)
    }

    /// This schema without the alternatives that an object rules out by its keys and its tags.
    pub fn chosen_by(&self, members: &Members) -> Self {
        if self.branches.len() == self.starts {
            return self.clone();
        }
        let possible = |node: &'s Node| could_hold(target(self.root, node).unwrap_or(node), members);
        Self::unfold(self.root, self.branches[..self.starts].to_vec(), &possible)
    }

    /// Whether more than one alternative is left, so that what one of them rejects another may take.
    pub fn is_union(&self) -> bool {
        let is_followed = |one: &&Node| self.branches.iter().any(|branch| std::ptr::eq(*branch, *one));
        self.branches.iter().any(|node| alternatives(node).filter(is_followed).count() > 1)
    }

    pub fn property(&self, key: &str) -> Self {
        // Only a pattern could tell whether the key is an additional one.
        let others = |node: &'s Node| {
            node.get("additionalProperties").filter(|_| node.get("patternProperties").is_none())
        };
        self.child(|node| node["properties"].get(key).or(others(node)))
    }

    pub fn items(&self) -> Self {
        self.child(|node| node.get("items"))
    }

    /// The schema of a tuple's item, if the tuple has one for this position.
    pub fn tuple_item(&self, position: usize) -> Option<Self> {
        let own = self.child(|node| node["prefixItems"].get(position).or(node["items"].get(position)));
        (!own.branches.is_empty()).then_some(own)
    }

    pub fn is_tuple(&self) -> bool {
        self.branches.iter().any(|node| node["prefixItems"].is_array() || node["items"].is_array())
    }

    /// Whether some alternative, or the whole, says nothing of a value's type.
    pub fn takes_anything(&self) -> bool {
        let says_type = |node: &Node| {
            let keys = ["type", "enum", "const", "$ref", "anyOf", "oneOf", "allOf"];
            node == false || keys.into_iter().any(|key| node.get(key).is_some())
        };
        let mut listed = self.branches.iter().flat_map(|node| alternatives(node)).take(MAX_BRANCHES);
        self.types().is_empty() || !listed.all(says_type)
    }

    pub fn takes_any_string(&self) -> bool {
        self.takes_anything() || allows(&self.types(), "string")
    }

    /// Whether `value` has a type, or is one of the words, that this allows. A string may also hold such a value.
    pub fn could_take(&self, value: &Value) -> bool {
        let types = self.types();
        match value.text() {
            _ if self.takes_anything() => true,
            Some(text) if allows(&types, "string") => self.words().is_none_or(|words| words.contains(&text)),
            Some(text) => is_number(text) && fits(&types, &Value::Number(text.into())),
            None => fits(&types, value) || matches!(value, Value::Number(_)) && allows(&types, "string"),
        }
    }

    /// The strings that are allowed, if they are all listed.
    pub fn words(&self) -> Option<Vec<&'s str>> {
        let mut words = Vec::new();
        for node in &self.branches {
            let listed = node["enum"].as_array().into_iter().flatten().chain(node.get("const"));
            let count = words.len();
            words.extend(listed.filter_map(Node::as_str));
            let is_string = |name: &Node| name == "string";
            let takes_strings = is_string(&node["type"])
                || node["type"].as_array().is_some_and(|names| names.iter().any(is_string));
            if takes_strings && words.len() == count {
                return None;
            }
        }
        Some(words)
    }

    pub fn declares(&self, key: &str) -> bool {
        self.branches.iter().any(|node| node["properties"].get(key).is_some())
    }

    pub fn has_properties(&self) -> bool {
        self.branches
            .iter()
            .any(|node| node["properties"].as_object().is_some_and(|listed| !listed.is_empty()))
    }

    /// Whether the schema lists its properties, and `key` is not among them.
    pub fn omits(&self, key: &str) -> bool {
        let takes_more = |node: &&Node| node.get("additionalProperties").is_some_and(|more| more != false);
        !self.declares(key) && self.has_properties() && !self.branches.iter().any(takes_more)
    }

    /// The names of the types allowed here; none where the schema does not say.
    pub fn types(&self) -> Vec<&'s str> {
        let mut types = Vec::new();
        for node in &self.branches {
            match &node["type"] {
                Node::String(name) => types.push(name.as_str()),
                Node::Array(names) => types.extend(names.iter().take(MAX_LISTED).filter_map(Node::as_str)),
                _ if node.get("properties").is_some() => types.push("object"),
                _ if node.get("items").is_some() => types.push("array"),
                _ => {
                    let listed = node["enum"].as_array().map_or(&[][..], Vec::as_slice);
                    let options = listed.iter().take(MAX_LISTED).chain(node.get("const"));
                    types.extend(options.map(|value| -> &str { type_of(value) }));
                    // The rest may hold a string, which must then not be taken for anything else.
                    types.extend((listed.len() > MAX_LISTED).then_some("string"));
                    types.dedup();
                }
            }
            if node["nullable"] == true && !types.is_empty() {
                types.push("null");
            }
        }
        types.into_iter().map(standard_type).collect()
    }
}

fn alternatives(node: &Node) -> impl Iterator<Item = &Node> {
    ["anyOf", "oneOf"].into_iter().filter_map(|key| node[key].as_array()).flatten().take(MAX_BRANCHES)
}

fn target<'s>(root: &'s Node, node: &Node) -> Option<&'s Node> {
    root.pointer(node["$ref"].as_str()?.strip_prefix('#')?)
}

/// Whether an object with these members could fit `node`, whatever the types of its values turn out to be.
fn could_hold(node: &Node, members: &Members) -> bool {
    let is_closed = node["additionalProperties"] == false && node.get("patternProperties").is_none();
    let is_allowed = |key: &str, value: &Value| match node["properties"].get(key) {
        Some(property) => value.text().is_none_or(|text| is_listed(property, text)),
        None => !is_closed,
    };
    let is_given = |name: &Node| members.iter().any(|(key, _)| name == &**key);
    let mut required = node["required"].as_array().into_iter().flatten().take(MAX_LISTED);
    node["type"].as_str().is_none_or(|name| standard_type(name) == "object")
        && required.all(is_given)
        && members.iter().take(MAX_BRANCHES).all(|(key, value)| is_allowed(key, value))
}

/// Whether `text` spells one of a property's `enum` or `const` values, if it has any.
fn is_listed(property: &Node, text: &str) -> bool {
    let options = match (property.get("const"), property["enum"].as_array()) {
        (Some(only), _) => std::slice::from_ref(only),
        (None, Some(options)) if options.len() <= MAX_LISTED => options,
        _ => return true,
    };
    options.iter().any(|option| match option {
        Node::String(word) => word.eq_ignore_ascii_case(text),
        other => other.to_string().eq_ignore_ascii_case(text.trim()),
    })
}

/// JSON Schema's name for a type that a hand-written schema names as a programming language does.
pub fn standard_type(name: &str) -> &str {
    let is = |words: &[&str]| {
        let word = name.split(|c: char| !c.is_ascii_alphabetic()).next().unwrap_or_default();
        words.iter().any(|known| word.eq_ignore_ascii_case(known))
    };
    match name {
        _ if is(&["str", "text", "char", "varchar"]) => "string",
        _ if is(&["int", "uint", "long", "short"]) => "integer",
        _ if is(&["float", "double", "decimal"]) => "number",
        _ if is(&["bool"]) => "boolean",
        _ if is(&["list", "tuple", "set"]) => "array",
        _ if is(&["dict", "map"]) => "object",
        _ => name,
    }
}

pub fn allows(types: &[&str], name: &str) -> bool {
    types.iter().any(|allowed| allowed.eq_ignore_ascii_case(name))
}

/// Whether `value` has one of `types` other than string.
pub fn fits(types: &[&str], value: &Value) -> bool {
    match value {
        Value::Null => allows(types, "null"),
        Value::Bool(_) => allows(types, "boolean"),
        Value::Number(digits) => {
            let is_whole =
                || !digits.contains(['.', 'e', 'E']) || digits.parse().is_ok_and(|n: f64| n.fract() == 0.0);
            allows(types, "number") || allows(types, "integer") && is_whole()
        }
        Value::Array(_) => allows(types, "array"),
        Value::Object(_) => allows(types, "object"),
        Value::String(_) | Value::Raw(..) => false,
    }
}

fn type_of(node: &Node) -> &'static str {
    match node {
        Node::Null => "null",
        Node::Bool(_) => "boolean",
        Node::Number(_) => "number",
        Node::String(_) => "string",
        Node::Array(_) => "array",
        Node::Object(_) => "object",
    }
}

//! Gives values the types that a tool's JSON Schema asks for. It validates nothing, and fetches nothing.

use serde_json::Value as Node;

use super::outcome::{Repair, Repairs};
use super::read::literal;
use super::value::{Hint, Value};

/// The most alternatives followed for one value, which bounds cycles and blow-ups alike.
const MAX_BRANCHES: usize = 256;
/// The most entries of an `enum` or a type list that are looked at for each value.
const MAX_LISTED: usize = 64;

/// The schemas that one value may follow, with `$ref`, `anyOf`, `oneOf` and `allOf` unfolded.
pub struct Schema<'s> {
    root: &'s Node,
    branches: Vec<&'s Node>,
}

impl<'s> Schema<'s> {
    pub fn new(root: &'s Node) -> Self {
        Self::unfold(root, vec![root])
    }

    /// The schema of a tool that was not declared.
    pub fn none() -> Self {
        Self { root: &Node::Null, branches: Vec::new() }
    }

    fn unfold(root: &'s Node, mut branches: Vec<&'s Node>) -> Self {
        let mut next = 0;
        while let Some(&node) = branches.get(next) {
            let target = node["$ref"].as_str().and_then(|target| root.pointer(target.strip_prefix('#')?));
            let listed =
                ["anyOf", "oneOf", "allOf"].into_iter().filter_map(|key| node[key].as_array()).flatten();
            for branch in target.into_iter().chain(listed).take(MAX_BRANCHES) {
                if branches.len() < MAX_BRANCHES && !branches.iter().any(|seen| std::ptr::eq(*seen, branch)) {
                    branches.push(branch);
                }
            }
            next += 1;
        }
        Self { root, branches }
    }

    fn child(&self, pick: impl Fn(&'s Node) -> Option<&'s Node>) -> Self {
        Self::unfold(self.root, self.branches.iter().copied().filter_map(pick).collect())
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

    pub fn is_tuple(&self) -> bool {
        self.branches.iter().any(|node| node["prefixItems"].is_array() || node["items"].is_array())
    }

    /// Whether some alternative, or the whole, says nothing of a value's type.
    pub fn takes_anything(&self) -> bool {
        let says_type = |node: &Node| {
            let keys = ["type", "enum", "const", "$ref", "anyOf", "oneOf", "allOf"];
            node == false || keys.into_iter().any(|key| node.get(key).is_some())
        };
        let mut alternatives = self
            .branches
            .iter()
            .flat_map(|node| ["anyOf", "oneOf"].map(|key| node[key].as_array()))
            .flatten()
            .flatten()
            .take(MAX_BRANCHES);
        self.types().is_empty() || !alternatives.all(says_type)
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

    /// Types `value` and everything in it.
    pub fn apply(&self, value: &mut Value, repairs: &mut Repairs) {
        self.apply_at(value, 1, repairs);
    }

    fn apply_at(&self, value: &mut Value, depth: usize, repairs: &mut Repairs) {
        match value {
            Value::Raw(text, hint) => {
                let (text, hint) = (*text, *hint);
                *value = self.typed(text, hint, depth).unwrap_or(Value::String(text.into()));
            }
            Value::String(text) => {
                let types = self.types();
                if !self.takes_anything()
                    && !allows(&types, "string")
                    && let Some(decoded) =
                        literal::whole_at(text, depth).filter(|decoded| fits(&types, decoded))
                {
                    repairs.insert(Repair::EncodedValue);
                    *value = decoded.into_owned();
                }
            }
            _ => {}
        }
        match value {
            Value::Object(members) => {
                members
                    .iter_mut()
                    .for_each(|(key, value)| self.property(key).apply_at(value, depth + 1, repairs));
            }
            Value::Array(items) => {
                let rest = self.items();
                let is_tuple = self.branches.iter().any(|node| node["prefixItems"].is_array());
                for (position, item) in items.iter_mut().enumerate() {
                    let own = is_tuple.then(|| self.child(|node| node["prefixItems"].get(position)));
                    own.as_ref().filter(|own| !own.branches.is_empty()).unwrap_or(&rest).apply_at(
                        item,
                        depth + 1,
                        repairs,
                    );
                }
            }
            _ => {}
        }
    }

    /// What unquoted text stands for, unless that is itself.
    fn typed<'a>(&self, text: &'a str, hint: Hint, depth: usize) -> Option<Value<'a>> {
        let types = self.types();
        match hint {
            Hint::Text if allows(&types, "string") => None,
            Hint::Json => literal::whole_at(text, depth).filter(|value| {
                matches!(value, Value::String(_) | Value::Null)
                    || fits(&types, value)
                    || !allows(&types, "string")
            }),
            Hint::Element if text.trim().is_empty() && !allows(&types, "string") => {
                [Value::Array(Vec::new()), Value::Object(Vec::new())]
                    .into_iter()
                    .find(|empty| fits(&types, empty))
            }
            _ if types.iter().all(|name| name.eq_ignore_ascii_case("string")) => None,
            _ if !allows(&types, "string")
                && text.contains("\\\"")
                && literal::whole_at(text, depth).is_none() =>
            {
                // GLM writes a list as if it stood inside a JSON string.
                let inner: String = serde_json::from_str(&format!("\"{}\"", text.trim())).ok()?;
                literal::whole_at(&inner, depth).filter(|value| fits(&types, value)).map(Value::into_owned)
            }
            _ => literal::whole_at(text, depth).filter(|value| fits(&types, value)),
        }
    }
}

/// JSON Schema's name for a type that a hand-written schema names as a programming language does.
fn standard_type(name: &str) -> &str {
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

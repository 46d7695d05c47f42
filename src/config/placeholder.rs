//! Recognises a variable that a shell or a template was meant to fill in.

const BRACKETS: [(&str, char); 5] = [("${", '}'), ("$(", ')'), ("{{", '}'), ("{env:", '}'), ("{file:", '}')];

/// The error never repeats the text, which may be a real key after all.
pub fn refuse(text: &str) -> Result<(), String> {
    if is_in(text) {
        return Err("this holds a variable that was never filled in, such as $NAME, and the proxy expands \
                    none; write the value itself, or have your shell put it in the setting's \
                    TOOLCALL_PROXY_ variable"
            .into());
    }
    Ok(())
}

/// A generated password may hold any of these marks, so each counts only around a likely name.
fn is_in(text: &str) -> bool {
    let is_bracketed = |(open, close): &(&str, char)| {
        text.split(open)
            .skip(1)
            .any(|rest| rest.split_once(*close).is_some_and(|(inner, _)| is_expression(inner)))
    };
    if BRACKETS.iter().any(is_bracketed) || text.starts_with("os.environ/") {
        return true;
    }
    if between(text, '`').is_some_and(is_expression) || between(text, '%').is_some_and(is_name) {
        return true;
    }
    if text.strip_prefix('$').is_some_and(is_likely_name) {
        return true;
    }
    text.split([' ', ',', '\n', '-', '/', '\\']).any(|word| {
        let name = word.strip_prefix('$').or(between(word, '%'));
        word.to_lowercase().starts_with("$env:")
            || name.is_some_and(|name| name.len() > 2 && is_likely_name(name))
    })
}

fn between(text: &str, mark: char) -> Option<&str> {
    text.strip_prefix(mark)?.strip_suffix(mark)
}

/// As in `KEY:-default`, `cat /run/key` or ` .Values.key | quote `.
fn is_expression(text: &str) -> bool {
    !text.is_empty() && text.chars().all(|c| c.is_ascii_alphanumeric() || " _.:-/|~'\"<?=({$,[]".contains(c))
}

fn is_name(text: &str) -> bool {
    text.starts_with(|c: char| c.is_ascii_alphabetic() || c == '_')
        && text.chars().all(|c| c.is_ascii_alphanumeric() || c == '_')
}

/// `PROXY_KEY`, `proxy_key` or `ProxyKey`, but not the rest of `$ecret99`.
fn is_likely_name(text: &str) -> bool {
    let lowercase = text.to_lowercase();
    let is_snake_case = text == lowercase && text.contains('_');
    let names_a_key =
        ["key", "keys", "token", "secret", "password"].iter().any(|end| lowercase.ends_with(end));
    is_name(text) && (text == text.to_uppercase() || is_snake_case || names_a_key)
}

//! xAI has a model search, and write the results.

use serde_json::{Value, json};

use crate::web::api::{Provider, Search};
use crate::web::error::Error;
use crate::web::page::Page;
use crate::web::reply::{Reply, page, parse_json, text};

pub static PROVIDER: Provider =
    Provider { is_detected: false, ..Provider::hosted("xai", "https://api.x.ai", "XAI_API_KEY", SEARCH) };

const SEARCH: Search = Search {
    request: |api, query| {
        let prompt = format!(
            "Search the web for this query, which is given as a JSON string: {}\nReply with nothing but JSON of the \
             form {{\"results\": [{{\"title\": \"\", \"url\": \"\", \"description\": \"\"}}]}}, with at most {} results.",
            Value::from(query.text),
            query.limit
        );
        // It takes one list, of five domains at most.
        let lists = [
            ("allowed_domains", &api.xai.allowed_domains),
            ("excluded_domains", &api.xai.excluded_domains),
            ("allowed_domains", &query.domains.allowed),
            ("excluded_domains", &query.domains.blocked),
        ];
        let mut tool = json!({ "type": "web_search" });
        if let Some((key, domains)) = lists.into_iter().find(|(_, domains)| (1..=5).contains(&domains.len()))
        {
            tool["filters"] = json!({ key: domains });
        }
        let input = json!([{ "role": "user", "content": prompt }]);
        let include = ["no_inline_citations"];
        let body = json!({ "model": api.xai.model, "input": input, "tools": [tool], "include": include });
        api.post("/v1/responses").timeout(api.xai.timeout).json(&body)
    },
    reply: results,
};

fn results(reply: &Reply) -> Result<Vec<Page>, Error> {
    let list = |value: &Value| value.as_array().cloned().unwrap_or_default();
    let parts: Vec<_> = reply.list("/output")?.iter().flat_map(|item| list(&item["content"])).collect();
    let written = parts.iter().find_map(|part| {
        let text = part["text"].as_str()?;
        let json = parse_json(text.get(text.find('{')?..=text.rfind('}')?)?)?;
        json["results"].as_array().cloned()
    });
    let annotations =
        parts.iter().flat_map(|part| list(&part["annotations"])).map(|cited| page(&cited, ["url", ""]));
    let citations = reply.list("/citations")?.iter().map(|url| Page { url: text(url), ..Page::default() });
    let mut seen = std::collections::HashSet::new();
    let cited: Vec<_> = annotations.chain(citations).filter(|page| seen.insert(page.url.clone())).collect();
    match written {
        Some(results) if !results.is_empty() || cited.is_empty() => {
            Ok(results.iter().map(|result| page(result, ["url", "description"])).collect())
        }
        _ if cited.is_empty() => {
            Err(Error::provider("its model gave no list of results", "try another web.xai_model"))
        }
        _ => Ok(cited),
    }
}

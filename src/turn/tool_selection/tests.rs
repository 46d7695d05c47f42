use proptest::prelude::*;
use serde_json::{Value, json};

use super::*;
use crate::json::{Json, Object};
use crate::wire::{Chat, ClientWire};

fn tool(name: &str, about: &str) -> Value {
    let schema = json!({"properties": {"target": {"type": "string", "description": "x".repeat(500)}}});
    json!({"type": "function", "function": {"name": name, "description": about, "parameters": schema}})
}

/// Two tools of the agent's, and ten from each of 20 servers.
fn catalogue(prefix: &str) -> Vec<Value> {
    let theirs = (0..200)
        .map(|n| tool(&format!("{prefix}server{}_job{n}", n / 10), &format!("Does job{n}. And more.")));
    theirs.chain([tool("bash", "Runs."), tool("read", "Reads.")]).collect()
}

fn select(tools: &[Value], messages: &[Value], budget: usize) -> ToolSelection {
    let body = json!({"tools": tools, "messages": messages}).to_string();
    ToolSelection::new(&Chat.read_request(&Object::of(Json::new(&body))), budget, false)
}

fn user(text: &str) -> Value {
    json!({"role": "user", "content": text})
}

#[test]
fn the_agents_own_tools_and_the_best_match_are_whole_whether_or_not_names_are_marked() {
    for (prefix, budget) in [("mcp_", 16_000), ("", 16_000), ("mcp__", 3000), ("", 3000)] {
        let question = user("<system-reminder>job7 job8</system-reminder>Please do job150.");
        let selection = select(&catalogue(prefix), &[question], budget);
        for name in ["bash", "read", &format!("{prefix}server15_job150"), &format!("{prefix}server15_job151")]
        {
            assert!(selection.is_whole(name), "{name} at {budget}");
        }
        assert!(!selection.is_whole(&format!("{prefix}server0_job7")));
    }
}

#[test]
fn the_rest_takes_the_fullest_form_that_fits() {
    let listing = |budget| match select(&catalogue("mcp_"), &[user("Hi")], budget).rest {
        Rest::Search { listing, .. } => Some(listing),
        _ => None,
    };
    assert_eq!(listing(16_000), None);
    assert!(listing(4000).unwrap().contains("mcp_server19_*: job190, job191"));
    assert!(listing(2000).unwrap().starts_with("mcp_server0_* (10), mcp_server1_* (10)"));
}

#[test]
fn the_search_has_a_name_that_the_client_has_not_taken() {
    let tools = [catalogue("mcp_"), vec![tool("find_tools", "The client's own.")]].concat();
    assert_eq!(select(&tools, &[], 2000).search_name(), Some("find_more_tools"));
}

#[test]
fn behind_a_search_a_later_message_brings_its_best_match() {
    let said = json!({"role": "assistant", "content": "Yes?"});
    let messages = [user("Hi"), said.clone(), user("Do job150."), said, user("Thanks. Now job33.")];
    let [searched, stubbed] = [3000, 16_000].map(|budget| select(&catalogue("mcp_"), &messages, budget));
    for name in ["mcp_server15_job150", "mcp_server3_job33"] {
        assert!(searched.is_whole(name) && !stubbed.is_whole(name), "{name}");
    }
}

proptest! {
    #![proptest_config(crate::seeded(40))]

    #[test]
    fn with_stubs_later_messages_add_only_the_tools_that_they_call(
        budget in 14_000..24_000_usize,
        first in 0..200_usize,
        later in prop::collection::vec(0..200_usize, 1..4),
    ) {
        let tools = catalogue("mcp_");
        let name = |n: usize| format!("mcp_server{}_job{n}", n / 10);
        let mut messages = vec![user(&format!("job{first}"))];
        let expected = select(&tools, &messages, budget).with_whole(later.iter().copied().map(name));
        for n in later {
            messages.push(json!({"role": "assistant", "tool_calls": [{"function": {"name": name(n)}}]}));
            messages.push(user(&format!("Now job{}", 199 - n)));
        }
        prop_assert_eq!(select(&tools, &messages, budget).whole, expected.whole);
    }

    #[test]
    fn any_names_can_be_sorted_and_listed(names in prop::collection::vec("(mcp_)?\\PC{0,6}(__|_|İ)?\\PC{0,4}", 0..60)) {
        let tools: Vec<_> = names.iter().map(|name| tool(name, name)).collect();
        let selection = select(&tools, &[user(&names.concat())], 1000);
        prop_assert!(selection.whole.iter().all(|name| names.contains(name)));
    }
}

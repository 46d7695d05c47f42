use super::*;
use crate::turn::Mode;

const SHIPPED: &str = include_str!("../../config.toml");

fn load(text: impl AsRef<[u8]>, variables: &[(&str, &str)], flags: &[Flag]) -> Result<Config, String> {
    let file = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&file, text).unwrap();
    let variables: Vec<_> =
        variables.iter().map(|(name, value)| (name.to_string(), value.to_string())).collect();
    Config::load(Some(file.path()), &variables, flags)
        .map_err(|error| error.replace(file.path().to_str().unwrap(), "FILE"))
}

fn uncommented() -> String {
    let is_setting = |line: &&str| line.starts_with("[[") || line.split(' ').nth(1) == Some("=");
    let lines = SHIPPED.lines().map(|line| line.strip_prefix("# ").filter(is_setting).unwrap_or(line));
    lines.collect::<Vec<_>>().join("\n")
}

#[test]
fn the_shipped_file_holds_the_defaults() {
    let (shipped, default) = (load(SHIPPED, &[], &[]).unwrap(), Config::default());
    assert_eq!(shipped.settings_for("any").tools, default.settings_for("any").tools);
    assert_eq!(Config { models: default.models.clone(), ..shipped }, default);

    let readable: Vec<_> =
        uncommented().lines().filter(|line| !line.contains("_file =")).map(String::from).collect();
    let mut config = Config::default();
    file::apply(&readable.join("\n"), Path::new(""), &mut config).unwrap();
    let web = web::Settings {
        provider: None,
        search: None,
        extract: None,
        accounts: Default::default(),
        ..config.web.unwrap()
    };
    assert_eq!(web, web::Settings::default());
}

#[test]
fn the_shipped_file_shows_every_key() {
    let table: toml::Value = toml::Value::Table(uncommented().parse().unwrap());
    for key in keys::all().iter().filter(|key| !(key.starts_with("web.") && key.ends_with("_file"))) {
        assert!(key.split('.').try_fold(&table, |table, name| table.get(name)).is_some(), "{key} is missing");
    }
}

#[test]
fn chat_is_another_name_for_the_default_api() {
    assert_eq!(load("upstream.api = 'chat'", &[], &[]), load("upstream.api = 'auto'", &[], &[]));
}

#[test]
fn flags_beat_variables_which_beat_the_file() {
    let (file, variable) = ("listen = 1", [("TOOLCALL_PROXY_LISTEN", "2")]);
    let port = |variables, flags| load(file, variables, flags).unwrap().listen.port();
    assert_eq!(port(&[("TOOLCALL_PROXY_LISTEN", " ")], &[]), 1);
    assert_eq!(port(&variable, &[]), 2);
    assert_eq!(port(&variable, &[Flag { name: "--listen", key: "listen", value: "3" }]), 3);
}

#[test]
fn settings_work_as_people_type_them() {
    let text = "\u{feff}listen = 'localhost:80'\r\n[Tools]\r\nmode = 'Prompt'\r\n[limits]\r\nrequest_bytes = '64MB'\r\nbody-timeout = 5";
    let utf16: Vec<_> = text.encode_utf16().flat_map(u16::to_le_bytes).collect();
    for bytes in [text.as_bytes(), &utf16] {
        let config = load(bytes, &[("TOOLCALL_PROXY_ACCESS_API_KEYS", "a, b,")], &[]).unwrap();
        assert_eq!(
            (config.listen.to_string(), config.settings_for("m").tools.mode),
            ("127.0.0.1:80".into(), Mode::Prompt)
        );
        assert_eq!((config.limits.request_bytes, config.limits.body_timeout.as_secs()), (64_000_000, 5));
        assert_eq!(config.access.api_keys, ["a", "b"].map(|key| Secret::new(key).unwrap()));
    }
}

#[test]
fn a_pasted_url_finds_its_routes() {
    for (given, chat, tags) in [
        ("11434", "http://127.0.0.1:11434/v1", "http://127.0.0.1:11434"),
        ("localhost:11434", "http://localhost:11434/v1", "http://localhost:11434"),
        ("0.0.0.0:11434/", "http://127.0.0.1:11434/v1", "http://127.0.0.1:11434"),
        ("box:11434/api", "http://box:11434/v1", "http://box:11434"),
        ("gpu.example.com:80", "http://gpu.example.com/v1", "http://gpu.example.com"),
        ("http://box/api/chat", "http://box/v1", "http://box"),
        ("http://box:1/v1/chat/completions/", "http://box:1/v1", "http://box:1"),
        ("http://box:1/v1/chat", "http://box:1/v1", "http://box:1"),
        ("http://box:1/v1/embeddings", "http://box:1/v1", "http://box:1"),
        ("http://box:1/chat", "http://box:1/chat/v1", "http://box:1/chat"),
        ("http://box:1/v1.", "http://box:1/v1", "http://box:1"),
        ("http://box:1/v1/chat/completions,", "http://box:1/v1", "http://box:1"),
        ("http://box:1.", "http://box:1/v1", "http://box:1"),
        ("11434.", "http://127.0.0.1:11434/v1", "http://127.0.0.1:11434"),
        ("http://box.example.", "http://box.example./v1", "http://box.example."),
        ("api.example.com/openai/v1", "https://api.example.com/openai/v1", "https://api.example.com/openai"),
        ("https://u:p@x.test/v1beta/openai", "https://x.test/v1beta/openai", "https://x.test/v1beta/openai"),
    ] {
        let uri = |path| Upstream::parse(given).unwrap().uri(path, None).unwrap().to_string();
        assert_eq!(
            (uri("/v1/models"), uri("/api/tags")),
            (format!("{chat}/models"), format!("{tags}/api/tags"))
        );
    }
}

#[test]
fn an_error_names_the_place_the_key_and_the_nearest_choice() {
    for (text, expected) in [
        ("\n[tools]\nmoed = 'auto'", "FILE:3: tools.moed: no such key; the nearest is tools.mode"),
        ("mode = 'auto'", "FILE:1: mode: no such key; the nearest is tools.mode"),
        (
            "[tools]\nmode = 'promt'",
            r#"FILE:2: tools.mode: "promt" is not one of auto, native, prompt; the nearest is "prompt""#,
        ),
        ("[[models]]\nmatch = 'a'\nretry = 1", "FILE:3: models.retry: no such key; the nearest is retries"),
        ("[[models]]\nmode = 'auto'", "FILE:1: models: each entry needs a `match`"),
        ("[limits]\nheld_bytes = 'lots'", r#"FILE:2: limits.held_bytes: "lots" is not a size"#),
        ("[tools]\nprompt = 'Call things.'", "FILE:2: tools.prompt: the prompt must have {tools}"),
        ("[access]\napi_keys = ['']", "FILE:2: access.api_keys: a key is blank"),
        ("[upstream]\nkey = 'k'", "FILE:2: upstream.key: no such key; the nearest is upstream.api_key"),
        ("[web]\nextract = 'brave'", "web.extract: brave can only search"),
        ("[web]\nsearch = 'exa'", "exa needs a key: set web.exa_api_key or EXA_API_KEY"),
        ("[web]\nsearch = 'searxng'", "searxng needs its address"),
    ] {
        let error = load(text, &[], &[]).unwrap_err();
        assert!(error.starts_with(expected) && !error.contains('\n'), "{error}");
    }
    let error = load("", &[("TOOLCALL_PROXY_UPSTREAM", "x")], &[]).unwrap_err();
    assert!(error.ends_with("the nearest is TOOLCALL_PROXY_UPSTREAM_URL"), "{error}");
    assert!(
        load("", &[("TOOLCALL_PROXY_PORT_80_TCP", "x"), ("TOOLCALL_PROXY_SERVICE_HOST", "x")], &[]).is_ok()
    );
}

#[test]
fn keys_come_from_files_and_are_never_printed() {
    let keys = tempfile::NamedTempFile::new().unwrap();
    let variable = [("TOOLCALL_PROXY_ACCESS_API_KEYS_FILE", keys.path().to_str().unwrap())];
    assert!(load("", &variable, &[]).unwrap_err().ends_with("is empty"));
    std::fs::write(&keys, "# ours\r\nhunter1 # one, two\r\nhunter2\r\n#gone").unwrap();
    let config =
        load("[upstream]\napi_key = 'hunter3'\nurl = 'http://me:hunter4@box/?key=hunter5'", &variable, &[])
            .unwrap();
    assert_eq!(config.access.api_keys.iter().map(Secret::expose).collect::<Vec<_>>(), ["hunter1", "hunter2"]);
    assert!(!load("[access]\napi_keys = [\n'hunter7=' 'b']", &[], &[]).unwrap_err().contains("hunter"));
    assert!(!format!("{config:?} {}", config.upstream.url).contains("hunter"));
    assert!(!load("[upstream]\napi_key = hunter6", &[], &[]).unwrap_err().contains("hunter"));
}

#[test]
fn a_variable_that_was_never_filled_in_is_no_key() {
    let is_refused =
        |loaded: Result<Config, String>| loaded.is_err_and(|error| error.contains("never filled in"));
    for text in [
        "$PROXY_KEY",
        "$K",
        "$proxy_key",
        "$ProxyKey",
        "${X}",
        "${X:-a,b}",
        "%X%",
        "$(cat /run/key)",
        "`cat key`",
        "{{ x }}",
        "${{ secrets.KEY }}",
        "$env:KEY",
        "{env:KEY}",
        "os.environ/KEY",
        "sk-${X}",
        "Bearer $KEY",
    ] {
        for setting in ["access.api_keys", "upstream.api_key", "web.exa_api_key"] {
            assert!(is_refused(load(format!("{setting} = '{text}'"), &[], &[])), "{setting} = {text}");
        }
        assert!(is_refused(load(format!("access.api_keys = ['good', '{text}']"), &[], &[])), "{text}");
        assert!(is_refused(load("", &[("TOOLCALL_PROXY_ACCESS_API_KEYS", text)], &[])), "{text}");
        assert!(is_refused(load("web.results = 3", &[("EXA_API_KEY", text)], &[])), "{text}");
    }
    for text in [
        "upstream.url = 'http://me:$PASSWORD@box'",
        "upstream.url = 'http://box/?key=${KEY}'",
        "upstream.url = 'http://$HOST:11434'",
        "web.searxng_url = 'http://me:%PASSWORD%@box'",
        "web.store_dir = '$HOME/pages'",
        "upstream.api_key_file = '%APPDATA%\\key'",
    ] {
        assert!(is_refused(load(text, &[], &[])), "{text}");
    }
    for key in ["pa$$word", "$ecret99", "$2b$10$N9qo8uLO", "x7$K9", "a%41%b", "q${!z}", "100%", "k-$9"] {
        let config = load(format!("access.api_keys = ['{key}']"), &[], &[]).unwrap();
        assert_eq!(config.access.api_keys[0].expose(), key);
    }
    assert!(Upstream::parse("http://me:%C3%A9%24@box/a%20b?sig=%AB%CD").unwrap().login.is_some());
}

#[test]
fn a_setting_works_as_it_was_meant() {
    for (typed, meant) in [
        ("tools.untagged = false", "tools.untagged = 'off'"),
        ("[[models]]\nmatch = 'a'\nuntagged = 'No'", "[[models]]\nmatch = 'a'\nuntagged = 'off'"),
        ("tools.retries = false", "tools.retries = 0"),
        ("tools.after_results = false", "tools.after_results = ''"),
        ("upstream.model = false\nupstream.api_key = false", ""),
        ("upstream.max_context = '64k'", "upstream.max_context = 65536"),
        ("upstream.max_context = '131,072'", "upstream.max_context = 131072"),
        ("web.char_limit = '20 K'", "web.char_limit = 20000"),
        ("limits.held_bytes = 4096", "limits.held_bytes = '4KiB'"),
    ] {
        assert_eq!(load(typed, &[], &[]).unwrap(), load(meant, &[], &[]).unwrap(), "{typed}");
    }
    assert_eq!(load("limits.held_bytes = '8B'", &[], &[]).unwrap().limits.held_bytes, 8);
}

#[test]
fn a_likely_mistake_is_refused_with_its_fix() {
    for (text, ending) in [
        ("tools.untagged = true", "not a switch; write one of strict, loose, off"),
        ("tools.untagged = 'none'", "is not one of strict, loose, off"),
        ("tools.reasoning = false", "not a switch; write one of auto, split, inline, opened"),
        ("access.api_keys = false", "for no keys, write []"),
        ("web.store_dir = true", "not a switch; write the value itself"),
        ("limits.held_bytes = 8", r#"write "8MiB", or "8B" if so few bytes are meant"#),
        ("limits.request_bytes = 64", r#"write "64MiB", or "64B" if so few bytes are meant"#),
        ("limits.memory_bytes = 256", r#"write "256MiB", or "256B" if so few bytes are meant"#),
        ("web.store_bytes = 2048", r#"write "2048MiB", or "2048B" if so few bytes are meant"#),
        ("upstream.max_context = 32", r#"write "32k" or 32768"#),
        ("upstream.max_context = '32,5'", "does not mark thousands; write a whole number from 0 to 16777216"),
        ("threads = '1,5'", "does not mark thousands; write a whole number from 1 to 256"),
        ("threads = '1k'", "is not a whole number from 1 to 256"),
        (r#"upstream.api_key_file = "C:\Users\me\key""#, value::BACKSLASHES),
        (r#"upstream.api_key_file = "D:\keys\key""#, value::BACKSLASHES),
        (r#"upstream.api_key_file = "C:\temp\new""#, value::BACKSLASHES),
        (r#"web.store_dir = "\temp""#, value::BACKSLASHES),
    ] {
        let error = load(text, &[], &[]).unwrap_err();
        assert!(error.starts_with("FILE:1: ") && error.ends_with(ending), "{text}: {error}");
    }
}

#[test]
fn the_first_matching_entry_beats_tools_which_beats_the_built_in_tuning() {
    let text = "[tools]\nretries = 1\n[[models]]\nmatch = 'Qwen*:*b'\nretries = 2\n[[models]]\nmatch = ['qwen*', 'phi']\nretries = 3";
    let config = load(text, &[], &[]).unwrap();
    let retries =
        ["qwen3:8B", "qwen3", "phi:latest", "phi4"].map(|model| config.settings_for(model).tools.retries);
    assert_eq!(retries, [2, 3, 3, 1].map(crate::turn::Retries::Count));

    let wording = |text, model| load(text, &[], &[]).unwrap().settings_for(model).tools.wording;
    assert!(
        wording("", "smollm2:1.7b").after_results.is_some() && wording("", "qwen3") == Default::default()
    );
    assert_eq!(wording("[tools]\nprompt = ''\nafter_results = ''", "smollm2:1.7b"), Default::default());
}

#[test]
fn providers_are_detected_only_once_web_is_on() {
    let keys = [("XAI_API_KEY", "x"), ("BRAVE_SEARCH_API_KEY", "b"), ("EXA_API_KEY", "e")];
    assert_eq!(load(SHIPPED, &keys, &[]).unwrap().web, None);
    let picks = |text, variables| {
        let web = load(format!("[web]\n{text}"), variables, &[]).unwrap().web.unwrap();
        format!("{:?} {:?}", web.search.unwrap(), web.extract.unwrap())
    };
    assert_eq!(picks("results = 3", &keys), "Named(exa) Builtin");
    assert_eq!(picks("results = 3", &keys[..1]), "Named(duckduckgo) Builtin");
    assert_eq!(picks("provider = 'auto'", &keys), "Named(exa) Named(exa)");
    assert_eq!(picks("provider = 'brave'", &keys), "Named(brave) Builtin");
    assert_eq!(picks("provider = 'exa'\nsearch = 'xai'", &keys), "Named(xai) Named(exa)");
    assert_eq!(picks("searxng_url = 'box:8888'", &keys), "Named(searxng) Builtin");
}

#[test]
fn a_name_leads_to_one_backend_and_one_model() {
    let text = "upstream.model = 'usual'
        [[models]]\nmatch = 'm'\nurl = '1'
        [[models]]\nmatch = 'm-gpu'\nurl = '2'\nmodel = 'm'\napi = 'ollama'
        [[models]]\nmatch = 'haiku'\nmodel = 'm'
        [[models]]\nmatch = 'm*'\nurl = '3'\nmodel = 'other'";
    let config = load(text, &[], &[]).unwrap();
    for (asked, port, sent) in [
        ("m", 1, None),
        ("m-gpu", 2, Some("m")),
        ("haiku", 1, Some("m")),
        ("mx", 3, Some("other")),
        ("any", 11434, Some("usual")),
    ] {
        let settings = config.settings_for(asked);
        assert_eq!(
            (&config.backend_for(asked).url.first, settings.tools.model.as_deref()),
            (&Upstream::local(port), sent)
        );
        assert_eq!(settings.api != Api::Auto, asked == "m-gpu");
    }
}

#[test]
fn a_mistake_in_an_entry_is_named_with_its_line() {
    for (line, cause) in [
        ("api_key = 'k'", "needs a `url`"),
        ("url = []", "needs a URL"),
        ("url = ['http://a:b@one', 'http://two']", "the same user and password"),
        ("set = 1", "takes a table"),
        ("set = { Messages = [] }", "cannot be changed"),
        ("set.options.num_ctx = 9", "max_context"),
        ("set = { top_k = nan }", "JSON has no such"),
        ("remove = ['tools.0']", "cannot be changed"),
        ("ulr = 'x'", "the nearest is url"),
    ] {
        let error = load(format!("[[models]]\nmatch = 'a'\n{line}"), &[], &[]).unwrap_err();
        assert!(error.starts_with("FILE:3: models.") && error.contains(cause), "{error}");
    }
    let open = load("listen = ':1'\n[[models]]\nmatch = 'a'\nurl = '2'\napi_key = 'k'", &[], &[]).unwrap();
    assert!(open.check_serving().unwrap_err().contains("could spend"));
}

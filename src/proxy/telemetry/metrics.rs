//! Prometheus metrics. Every label value is a constant of this program or a backend in the settings, so none grows with input.

use std::time::Duration;

use axum::response::{IntoResponse, Response};
use http::StatusCode;
use http::header::CONTENT_TYPE;
use prometheus_client::metrics::counter::Counter;
use prometheus_client::metrics::family::Family;
use prometheus_client::metrics::gauge::Gauge;
use prometheus_client::metrics::histogram::{Histogram, exponential_buckets};
use prometheus_client::registry::{Metric, Registry};

use crate::turn::{NoteKind, Report};

type Counters<const LABELS: usize, Value = &'static str> = Family<[(&'static str, Value); LABELS], Counter>;

pub struct Metrics {
    registry: Registry,
    turns: Counters<3>,
    calls: Counters<1>,
    repairs: Counters<1>,
    rejections: Counters<1>,
    dropped: Counters<1>,
    replays: Counters<1>,
    changes: Counters<1>,
    failed_checks: Counters<1>,
    warnings: Counters<1>,
    translations: Counters<2>,
    web: Counters<3>,
    errors: Counters<1, u16>,
    backend_turns: Counters<2, String>,
    backends_up: Family<[(&'static str, String); 1], Gauge>,
    first_byte: Histogram,
    open_streams: Gauge,
    pub dropped_log_lines: Counter,
}

/// Counts as an open stream until it is dropped.
pub struct OpenStream(Gauge);

impl Drop for OpenStream {
    fn drop(&mut self) {
        self.0.dec();
    }
}

impl Metrics {
    pub fn new() -> Self {
        fn add<M: Metric + Clone + Default>(registry: &mut Registry, name: &str, help: &str) -> M {
            let metric = M::default();
            registry.register(name, help, metric.clone());
            metric
        }
        let mut registry = Registry::with_prefix("toolcall_proxy");
        // From 5 ms to the ten minutes that a large model may take to load.
        let first_byte = Histogram::new(exponential_buckets(0.005, 2.0, 18));
        registry.register(
            "first_byte_seconds",
            "Time from a request to the first byte of its reply's body",
            first_byte.clone(),
        );
        Self {
            turns: add(&mut registry, "turns", "Replies on the rewritten routes"),
            calls: add(&mut registry, "calls", "Calls made, by the format that they were written in"),
            repairs: add(&mut registry, "repairs", "Repairs made to calls"),
            rejections: add(&mut registry, "rejections", "Attempts at a call that stayed text"),
            dropped: add(&mut registry, "dropped", "Calls and invented results that the client did not get"),
            replays: add(&mut registry, "replays", "Backend rounds after a turn's first"),
            changes: add(&mut registry, "changes", "Changes made to requests"),
            warnings: add(&mut registry, "warnings", "Overflows, and other faults that a turn warned of"),
            failed_checks: add(&mut registry, "failed_checks", "Faults that schemas found in calls"),
            translations: add(
                &mut registry,
                "translations",
                "Turns in which the backend was asked in another wire",
            ),
            web: add(&mut registry, "web_requests", "Searches and pages that the proxy ran"),
            errors: add(&mut registry, "errors", "Error replies of the proxy's own"),
            backend_turns: add(&mut registry, "backend_turns", "Turns on each of several backends"),
            backends_up: add(&mut registry, "backend_up", "Whether each of several backends is there"),
            open_streams: add(&mut registry, "open_streams", "Streamed replies under way"),
            dropped_log_lines: add(
                &mut registry,
                "dropped_log_lines",
                "Lines that the log could not take in time",
            ),
            first_byte,
            registry,
        }
    }

    pub fn respond(&self) -> Response {
        let mut text = String::new();
        _ = prometheus_client::encoding::text::encode(&mut text, &self.registry);
        ([(CONTENT_TYPE, "application/openmetrics-text; version=1.0.0; charset=utf-8")], text).into_response()
    }

    pub fn count_turn(&self, report: &Report) {
        self.turns
            .get_or_create(&[
                ("wire", report.wire),
                ("mode", report.mode),
                ("outcome", report.outcome.name()),
            ])
            .inc();
        for (note, count) in report.notes().iter() {
            let (family, label) = match note.kind() {
                NoteKind::RetryReason => (&self.replays, "reason"),
                NoteKind::Change => (&self.changes, "change"),
                NoteKind::Call => (&self.calls, "format"),
                NoteKind::Repair => (&self.repairs, "repair"),
                NoteKind::FailedCheck => (&self.failed_checks, "keyword"),
                NoteKind::Rejection => (&self.rejections, "reason"),
                NoteKind::Dropped => (&self.dropped, "reason"),
                NoteKind::Warning => (&self.warnings, "warning"),
                NoteKind::Ending | NoteKind::Advice => continue,
            };
            family.get_or_create(&[(label, note.label())]).inc_by(count as u64);
        }
        if let Some(backend_wire) = report.backend_wire {
            self.translations.get_or_create(&[("wire", report.wire), ("backend_wire", backend_wire)]).inc();
        }
    }

    pub fn count_backend_turn(&self, backend: &str, report: &Report) {
        self.backend_turns
            .get_or_create(&[("backend", backend.into()), ("outcome", report.outcome.name().into())])
            .inc();
    }

    pub fn set_backends_up<'a>(&self, backends: impl Iterator<Item = (&'a str, bool)>) {
        self.backends_up.clear();
        for (backend, is_up) in backends {
            self.backends_up.get_or_create(&[("backend", backend.into())]).set(is_up.into());
        }
    }

    pub fn count_web(&self, tool: &'static str, provider: &'static str, is_ok: bool) {
        self.web
            .get_or_create(&[
                ("tool", tool),
                ("provider", provider),
                ("outcome", if is_ok { "ok" } else { "error" }),
            ])
            .inc();
    }

    pub fn count_error(&self, status: StatusCode) {
        self.errors.get_or_create(&[("status", status.as_u16())]).inc();
    }

    pub fn time_first_byte(&self, elapsed: Duration) {
        self.first_byte.observe(elapsed.as_secs_f64());
    }

    pub fn open_stream(&self) -> OpenStream {
        self.open_streams.inc();
        OpenStream(self.open_streams.clone())
    }
}

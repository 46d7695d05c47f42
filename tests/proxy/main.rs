//! The real program, between a real socket and a scripted backend.

mod access;
mod backends;
mod captures;
mod cases;
mod clients;
mod commands;
mod doctor;
mod faults;
mod forwarding;
mod judging;
mod launch;
mod laws;
mod limits;
mod prompt_mode;
mod providers;
mod raw_backends;
mod reasoning;
mod redaction;
mod refusals;
mod replies;
mod rig;
mod rounds;
mod stalls;
mod status;
mod translated_requests;
mod translation;
mod web;
mod window;

#[path = "../data/arguments.rs"]
mod arguments;
#[path = "../data/cases.rs"]
mod data;

//! What holds for every feature.

mod defaults;
mod doubt;
mod library;
mod outside;
mod secrets;
mod services;
mod usage;

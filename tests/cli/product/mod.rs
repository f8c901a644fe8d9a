//! What holds for every feature.

mod costs;
mod defaults;
mod doubt;
mod interface;
mod library;
mod outside;
mod secrets;
mod services;
mod usage;

mod outside;
mod planets;
mod registry;
mod unitful;

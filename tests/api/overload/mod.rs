mod outside;
mod planets;
mod powers;
mod registry;
mod unitful;

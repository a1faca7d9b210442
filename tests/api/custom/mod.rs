mod host;
mod rules;

//! Finds and reads the files of a model. Every path comes from the caller's, none from a file.

use super::checkpoint::Checkpoint;
use super::mapping::{self, Mapping};
use super::proto::{GraphDef, SavedModel};
use crate::error::Result;
use crate::io::file::{Input, Refusal, suffixed};
use prost::Message;
use std::path::{Path, PathBuf};

pub const DEFAULT_SIGNATURE: &str = "serving_default";
const SAVED_MODEL: &str = "saved_model.pb";
/// That of any protocol buffer.
const LONGEST_GRAPH: u64 = i32::MAX as u64;

pub struct Files {
    pub graph: GraphDef,
    pub graph_path: PathBuf,
    /// With its own path.
    pub mapping: Option<(Mapping, PathBuf)>,
    /// The name of the node that gives the variables their trained values.
    pub restore_op: String,
    pub checkpoint: Checkpoint,
}

impl Files {
    pub fn read(path: &Path, signature: &str) -> Result<Self> {
        let path = &path.components().collect::<PathBuf>();
        if is_there(&suffixed(path, ".pb")) {
            Self::graph(path, signature)
        } else if path.is_dir() {
            Self::saved_model(path, signature)
        } else if path.ends_with(SAVED_MODEL) {
            Self::saved_model(folder_of(path), signature)
        } else if path.extension().is_some_and(|extension| extension == "pb") {
            Self::graph(&path.with_extension(""), signature)
        } else {
            Err(path.error("it is neither a SavedModel's folder, nor a graph's name before `.pb`"))
        }
    }

    fn graph(prefix: &Path, signature: &str) -> Result<Self> {
        let (folder, graph_path) = (folder_of(prefix), suffixed(prefix, ".pb"));
        let graph = decode(folder, &graph_path)?;
        let map = suffixed(prefix, ".map");
        let has_mapping = is_there(&map) || signature != DEFAULT_SIGNATURE;
        Ok(Self {
            graph,
            graph_path,
            mapping: has_mapping.then(|| read_mapping(folder, map, signature)).transpose()?,
            restore_op: "save/restore_all".into(),
            checkpoint: Checkpoint { folder: folder.into(), prefix: prefix.into() },
        })
    }

    fn saved_model(folder: &Path, signature: &str) -> Result<Self> {
        let graph_path = folder.join(SAVED_MODEL);
        let mut graphs = decode::<SavedModel>(folder, &graph_path)?.meta_graphs;
        graphs.retain(|graph| graph.meta_info_def.tags.iter().any(|tag| tag == "serve"));
        let served = graphs.into_iter().min_by_key(|graph| graph.meta_info_def.tags.len());
        let served =
            served.ok_or_else(|| graph_path.error("it has no graph with the tag `serve`"))?;
        Ok(Self {
            graph: served.graph_def,
            graph_path,
            mapping: Some(read_mapping(folder, folder.join("bart_config.dat"), signature)?),
            restore_op: served.saver_def.restore_op_name.split(':').take(1).collect(),
            checkpoint: Checkpoint {
                folder: folder.into(),
                prefix: folder.join("variables").join("variables"),
            },
        })
    }
}

/// A broken link counts, so that it is reported.
fn is_there(path: &Path) -> bool {
    path.symlink_metadata().is_ok()
}

fn folder_of(path: &Path) -> &Path {
    path.parent().unwrap_or(path)
}

fn decode<M: Message + Default>(folder: &Path, path: &Path) -> Result<M> {
    let bytes = Input::within(folder, path)?.whole(LONGEST_GRAPH)?;
    M::decode(&*bytes).map_err(|error| path.error(format!("it is cut short or damaged ({error})")))
}

fn read_mapping(folder: &Path, path: PathBuf, signature: &str) -> Result<(Mapping, PathBuf)> {
    let lines = Input::within(folder, &path)?.lines()?;
    Ok((mapping::parse(&lines, signature).map_err(|problem| path.error(problem))?, path))
}

//! The parts of TensorFlow's protocol buffers that the importer reads, under TensorFlow's names.
//!
//! The tags are those of `tensorflow/core/framework` and `tensorflow/core/protobuf`. Other fields
//! are skipped.

use prost::Message;
use std::collections::BTreeMap;

#[derive(Message)]
pub struct SavedModel {
    #[prost(message, repeated, tag = "2")]
    pub meta_graphs: Vec<MetaGraphDef>,
}

#[derive(Message)]
pub struct MetaGraphDef {
    #[prost(message, required, tag = "1")]
    pub meta_info_def: MetaInfoDef,
    #[prost(message, required, tag = "2")]
    pub graph_def: GraphDef,
    #[prost(message, required, tag = "3")]
    pub saver_def: SaverDef,
}

#[derive(Message)]
pub struct MetaInfoDef {
    #[prost(string, repeated, tag = "4")]
    pub tags: Vec<String>,
}

#[derive(Message)]
pub struct SaverDef {
    #[prost(string, tag = "3")]
    pub restore_op_name: String,
}

#[derive(Message)]
pub struct GraphDef {
    #[prost(message, repeated, tag = "1")]
    pub node: Vec<NodeDef>,
    #[prost(message, required, tag = "2")]
    pub library: FunctionDefLibrary,
}

#[derive(Message)]
pub struct FunctionDefLibrary {
    #[prost(message, repeated, tag = "1")]
    pub function: Vec<FunctionDef>,
}

#[derive(Message)]
pub struct FunctionDef {
    #[prost(message, required, tag = "1")]
    pub signature: OpDef,
    #[prost(message, repeated, tag = "3")]
    pub node_def: Vec<NodeDef>,
    #[prost(btree_map = "string, string", tag = "4")]
    pub ret: BTreeMap<String, String>,
    #[prost(btree_map = "string, string", tag = "6")]
    pub control_ret: BTreeMap<String, String>,
}

#[derive(Message)]
pub struct OpDef {
    #[prost(string, tag = "1")]
    pub name: String,
    #[prost(message, repeated, tag = "2")]
    pub input_arg: Vec<Named>,
    #[prost(message, repeated, tag = "3")]
    pub output_arg: Vec<Named>,
}

/// An `ArgDef` or a `NameAttrList`.
#[derive(Clone, PartialEq, Message)]
pub struct Named {
    #[prost(string, tag = "1")]
    pub name: String,
}

#[derive(Clone, Message)]
pub struct NodeDef {
    #[prost(string, tag = "1")]
    pub name: String,
    #[prost(string, tag = "2")]
    pub op: String,
    #[prost(string, repeated, tag = "3")]
    pub input: Vec<String>,
    #[prost(btree_map = "string, message", tag = "5")]
    pub attr: BTreeMap<String, AttrValue>,
}

#[derive(Clone, PartialEq, Message)]
pub struct AttrValue {
    #[prost(message, optional, boxed, tag = "1")]
    pub list: Option<Box<ListValue>>,
    #[prost(bytes = "vec", optional, tag = "2")]
    pub s: Option<Vec<u8>>,
    #[prost(int64, optional, tag = "3")]
    pub i: Option<i64>,
    #[prost(float, optional, tag = "4")]
    pub f: Option<f32>,
    #[prost(bool, optional, tag = "5")]
    pub b: Option<bool>,
    #[prost(int32, optional, tag = "6")]
    pub r#type: Option<i32>,
    #[prost(message, optional, boxed, tag = "7")]
    pub shape: Option<Box<TensorShapeProto>>,
    #[prost(message, optional, boxed, tag = "8")]
    pub tensor: Option<Box<TensorProto>>,
    #[prost(message, optional, boxed, tag = "10")]
    pub func: Option<Box<Named>>,
}

#[derive(Clone, PartialEq, Message)]
pub struct ListValue {
    #[prost(int64, repeated, tag = "3")]
    pub i: Vec<i64>,
}

#[derive(Clone, PartialEq, Message)]
pub struct TensorProto {
    #[prost(int32, tag = "1")]
    pub dtype: i32,
    #[prost(message, required, tag = "2")]
    pub tensor_shape: TensorShapeProto,
    #[prost(bytes = "vec", tag = "4")]
    pub tensor_content: Vec<u8>,
    #[prost(float, repeated, tag = "5")]
    pub float_val: Vec<f32>,
    #[prost(double, repeated, tag = "6")]
    pub double_val: Vec<f64>,
    #[prost(int32, repeated, tag = "7")]
    pub int_val: Vec<i32>,
    #[prost(bytes = "vec", repeated, tag = "8")]
    pub string_val: Vec<Vec<u8>>,
    #[prost(float, repeated, tag = "9")]
    pub scomplex_val: Vec<f32>,
    #[prost(int64, repeated, tag = "10")]
    pub int64_val: Vec<i64>,
    #[prost(bool, repeated, tag = "11")]
    pub bool_val: Vec<bool>,
    #[prost(double, repeated, tag = "12")]
    pub dcomplex_val: Vec<f64>,
}

#[derive(Clone, PartialEq, Message)]
pub struct TensorShapeProto {
    #[prost(message, repeated, tag = "2")]
    pub dim: Vec<Dim>,
    #[prost(bool, tag = "3")]
    pub unknown_rank: bool,
}

#[derive(Clone, PartialEq, Message)]
pub struct Dim {
    /// −1 if it is unknown.
    #[prost(int64, tag = "1")]
    pub size: i64,
}

#[derive(Message)]
pub struct BundleHeaderProto {
    #[prost(int32, tag = "1")]
    pub num_shards: i32,
    /// 0 is little-endian.
    #[prost(int32, tag = "2")]
    pub endianness: i32,
}

#[derive(Message)]
pub struct BundleEntryProto {
    #[prost(int32, tag = "1")]
    pub dtype: i32,
    #[prost(message, required, tag = "2")]
    pub shape: TensorShapeProto,
    #[prost(int32, tag = "3")]
    pub shard_id: i32,
    #[prost(uint64, tag = "4")]
    pub offset: u64,
    #[prost(uint64, tag = "5")]
    pub size: u64,
    #[prost(fixed32, tag = "6")]
    pub crc32c: u32,
    #[prost(bytes = "vec", repeated, tag = "7")]
    pub slices: Vec<Vec<u8>>,
}

impl TensorShapeProto {
    pub fn sizes(&self) -> Vec<i64> {
        self.dim.iter().map(|dim| dim.size).collect()
    }
}

/// Attributes. A SavedModel leaves out those that have their default value.
impl NodeDef {
    pub fn integer(&self, name: &str) -> Option<i64> {
        self.attr.get(name)?.i
    }

    pub fn integers(&self, name: &str) -> Option<&[i64]> {
        Some(&self.attr.get(name)?.list.as_ref()?.i)
    }

    pub fn float(&self, name: &str) -> Option<f64> {
        self.attr.get(name)?.f.map(f64::from)
    }

    pub fn flag(&self, name: &str) -> Option<bool> {
        self.attr.get(name)?.b
    }

    pub fn text(&self, name: &str) -> Option<&str> {
        Some(str::from_utf8(self.attr.get(name)?.s.as_ref()?).unwrap_or("\u{fffd}"))
    }

    pub fn data_type(&self, name: &str) -> Option<i32> {
        self.attr.get(name)?.r#type
    }

    /// Its `shape`, if the rank is known. An unknown length is negative.
    pub fn shape(&self) -> Option<Vec<i64>> {
        let shape = self.attr.get("shape")?.shape.as_ref()?;
        (!shape.unknown_rank).then(|| shape.sizes())
    }

    /// The value of a `Const`.
    pub fn value(&self) -> Option<&TensorProto> {
        self.attr.get("value")?.tensor.as_deref()
    }

    /// The function that a call runs.
    pub fn callee(&self) -> Option<&str> {
        Some(&self.attr.get("f")?.func.as_ref()?.name)
    }
}

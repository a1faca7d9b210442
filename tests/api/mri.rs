//! The `mri` example on files, and against BART.

use crate::examples::{complaint, example, text};
use crate::files::folder;
use crate::harness::compiled_devices;
use covector::io::cfl;
use covector::{Array, Complex, Device};
use std::fs;
use std::io::Write;
use std::path::{Path, PathBuf};
use std::process::{Command, Output};
use std::sync::LazyLock;

type Image = Complex<Array<f32>>;

static MRI: LazyLock<PathBuf> = LazyLock::new(|| example("mri"));

/// Without BART, the calling test says that it is skipped, or fails under `COVECTOR_REQUIRE_BART=1`.
fn has_bart() -> bool {
    let Err(error) = Command::new("bart").arg("version").output() else { return true };
    assert!(std::env::var("COVECTOR_REQUIRE_BART").as_deref() != Ok("1"), "no `bart`: {error}");
    // Written directly, since the test runner hides what `eprintln!` prints.
    let test = std::thread::current().name().unwrap_or_default().to_owned();
    _ = writeln!(std::io::stderr(), "skipped without `bart`: {test}: {error}");
    false
}

/// A folder for one test, in which commands run.
struct Folder(PathBuf);

impl Folder {
    fn new(name: &str) -> Self {
        Self(folder(&format!("mri/{name}")))
    }

    fn run(&self, program: impl AsRef<Path>, arguments: &str, device: Device) -> Output {
        let mut command = Command::new(program.as_ref());
        command.args(arguments.split_whitespace()).env("COVECTOR_DEVICE", device.to_string());
        command.current_dir(&self.0).output().unwrap()
    }

    fn mri(&self, arguments: &str) -> Output {
        self.run(&*MRI, arguments, Device::Cpu)
    }

    fn write(&self, name: &str, shape: &[usize], numbers: impl IntoIterator<Item = f32>) {
        let numbers = Array::from_iter(numbers.into_iter().take(shape.iter().product()));
        cfl::write(self.0.join(name), &Image::from(numbers.reshape(shape))).unwrap();
    }

    fn read(&self, name: &str) -> Image {
        cfl::read(self.0.join(name)).unwrap()
    }
}

#[track_caller]
fn succeeds(output: Output) {
    assert!(output.status.success(), "{}{}", text(&output.stdout), text(&output.stderr));
}

#[test]
fn the_three_commands_agree_with_bart() {
    if !has_bart() {
        return;
    }
    let folder = Folder::new("bart");
    let script = Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/bart/make_cases.sh");
    succeeds(folder.run(script, ".", Device::Cpu));
    for device in compiled_devices() {
        for (job, inputs) in
            [("fft", "fft_in"), ("sense", "sense_kspace sense_sens"), ("t2", "t2_te t2_images")]
        {
            println!("{job} on {device}");
            succeeds(folder.run(&*MRI, &format!("{job} {inputs} {job}_out"), device));
            succeeds(folder.run("bart", &format!("nrmse -t 1e-4 {job}_ref {job}_out"), device));
        }
    }
}

#[test]
fn bart_reads_and_writes_the_same_multi_array_files() {
    if !has_bart() {
        return;
    }
    let folder = Folder::new("multi");
    folder.write("a", &[3, 1, 2], (0..6_u8).map(f32::from));
    folder.write("b", &[4], (6..10_u8).map(f32::from));
    let contents = |arrays: &[Image]| Vec::from_iter(arrays.iter().map(Image::to_ndarray));
    let arrays = ["a", "b"].map(|name| folder.read(name));

    succeeds(folder.run("bart", "multicfl a b theirs", Device::Cpu));
    assert_eq!(contents(&cfl::read_multi(folder.0.join("theirs")).unwrap()), contents(&arrays));
    cfl::write_multi(folder.0.join("ours"), &arrays).unwrap();
    succeeds(folder.run("bart", "multicfl -s ours c d", Device::Cpu));
    assert_eq!(contents(&["c", "d"].map(|name| folder.read(name))), contents(&arrays));
}

#[test]
fn one_coil_that_samples_everything_is_only_damped() {
    let folder = Folder::new("one_coil");
    folder.write("image", &[5, 4], (1..=20_u8).map(|k| f32::from(k).sqrt()));
    folder.write("coil", &[5, 4], [1.0; 20]);
    succeeds(folder.mri("fft image.cfl kspace.hdr"));
    succeeds(folder.mri("sense kspace coil out --png out.png"));
    assert!((1.01 * folder.read("out") - folder.read("image")).norm().item() < 1e-4);

    let file = std::io::Cursor::new(fs::read(folder.0.join("out.png")).unwrap());
    let mut pixels = [0; 20];
    let frame = png::Decoder::new(file).read_info().unwrap().next_frame(&mut pixels).unwrap();
    assert_eq!((frame.height, frame.width, pixels[0], pixels[19]), (5, 4, 57, 255));
    assert!(pixels.is_sorted());
}

#[test]
fn a_decay_is_fitted_at_any_scale() {
    let folder = Folder::new("scales");
    let (densities, times) = ([0.0, 1e-20, 1.0, 1e20], [0.01_f32, 0.02, 0.04]);
    folder.write("te", &[1, 1, 1, 1, 1, 3], times);
    let echoes = densities.map(|density| times.map(|time| density * (-30.0 * time).exp()));
    folder.write("images", &[4, 1, 1, 1, 1, 3], echoes.concat());
    succeeds(folder.mri("t2 te images out"));

    let maps = folder.read("out");
    assert_eq!(maps.shape(), [4, 1, 1, 1, 1, 1, 2]);
    let expected = densities.map(|density| [density, if density > 0.0 { 30.0 } else { 0.0 }]);
    for (got, expected) in maps.to_vec().iter().zip(expected.concat()) {
        assert!((got - expected).norm() <= 1e-4 * expected, "{got} is not {expected}");
    }
}

#[test]
fn a_wrong_file_is_refused_with_its_name_and_the_cause() {
    let folder = Folder::new("wrong");
    let ramp = || (1..=u8::MAX).map(f32::from);
    folder.write("two", &[4, 4, 1, 2], ramp());
    folder.write("three", &[4, 4, 1, 3], ramp());
    folder.write("volume", &[4, 4, 2, 2], ramp());
    folder.write("te", &[1, 1, 1, 1, 1, 3], ramp());
    folder.write("same", &[1, 1, 1, 1, 1, 3], [0.5; 3]);
    folder.write("nan", &[2], [1.0, f32::NAN]);
    folder.write("short", &[4], ramp());
    fs::write(folder.0.join("short.cfl"), [0; 8]).unwrap();
    for (arguments, expected) in [
        ("fft absent out", "absent.hdr: "),
        ("fft short out", "short.cfl: it has 8 bytes"),
        ("fft nan out", "nan: it holds a NaN"),
        ("fft two none/out", "none/out.cfl: "),
        ("fft two kept --png none/a.png", "none/a.png: "),
        (
            "sense volume volume out",
            "volume: its dimensions are [4, 4, 2, 2], but must be [X, Y, 1",
        ),
        ("sense two three out", "three: its dimensions are [4, 4, 1, 3], but must be those of"),
        ("t2 two te out", "two: its dimensions are [4, 4, 1, 2, 1, 1]"),
        ("t2 te two out", "but must be [X, Y, Z, 1, 1, 3]"),
        ("t2 same te out", "same: echo times must be"),
    ] {
        let message = complaint(&folder.mri(arguments));
        assert!(message.contains(expected), "{arguments}: {message}");
    }
    for arguments in ["fft two", "sense two two", "t2 te"] {
        assert!(text(&folder.mri(arguments).stderr).contains("<OUT>"), "{arguments}");
    }
    assert!(!folder.0.join("out.hdr").exists());
}

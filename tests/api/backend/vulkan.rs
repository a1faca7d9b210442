//! Where arrays live on Vulkan, and the device's real limits.

use crate::harness::{check, failure, vulkan};
use covector::*;

fn on_vulkan(check: impl FnOnce()) {
    if let Some(device) = vulkan() {
        with_device(device, check);
    }
}

#[test]
fn arrays_stay_on_the_device_between_operations() {
    on_vulkan(|| {
        for n in [10, 100_000] {
            let (x, bytes) = (<Array>::arange(n), 8 * n as u64);
            let (y, usage) = measure(|| (&x + &x) * &x);
            assert_eq!((usage.dispatches, usage.cpu_kernels, usage.bytes_downloaded), (2, 0, 0));
            // A small array that the host holds is cheaper to send again than to keep.
            assert_eq!(usage.bytes_uploaded, if n == 10 { 2 * bytes } else { bytes });
            let (z, usage) = measure(|| (-&y).sum());
            assert_eq!((usage.bytes_uploaded, usage.bytes_downloaded), (0, 0));
            assert_eq!(measure(|| z.item() + z.item()).1.bytes_downloaded, 8);
            check(&with_device(Device::Cpu, || y.slice(s![3])), &[18.0]);
        }
    });
}

#[test]
fn a_scan_of_many_kernels_makes_no_round_trips() {
    on_vulkan(|| {
        let start = <Array>::arange(1000);
        let ((end, ()), usage) = measure(|| iterate(|x| (x - x.mean() + 1.0, ()), &start, 300));
        assert!(usage.dispatches >= 600, "{usage:?}");
        assert_eq!((usage.submissions, usage.bytes_downloaded), (1, 0));
        check(&end.slice(s![..2]), &[-498.5, -497.5]);
    });
}

/// lavapipe binds 128 MiB, and this also takes more than 65,535 workgroups.
#[test]
fn an_array_larger_than_a_binding() {
    on_vulkan(|| {
        let n = (1 << 24) + 1001;
        let x = <Array>::arange(n);
        let y = jit(|x: &Array| x.slice(s![..;-1]) - x)(&x);
        assert!(y.to_vec().iter().enumerate().all(|(i, &y)| y == (n - 1) as f64 - 2.0 * i as f64));
        assert_eq!(x.sum().item(), (n * (n - 1) / 2) as f64);
    });
}

#[test]
fn more_operands_than_a_kernel_can_bind() {
    on_vulkan(|| {
        for size in [3, 5000] {
            let arrays: Vec<_> = (0..100).map(|i| Array::from(vec![f64::from(i); size])).collect();
            let total = jit(|arrays: &Vec<Array>| arrays.iter().sum::<Array>())(&arrays);
            check(&total, &vec![4950.0; size]);
        }
    });
}

#[test]
fn more_sums_than_a_kernel_can_bind() {
    on_vulkan(|| {
        let sums = jit(|x: &Array| stack(0, (2..42).map(|k| (x * f64::from(k)).mean())));
        check(&sums(&Array::ones([600_000])), &(2..42).map(f64::from).collect::<Vec<_>>());
    });
}

/// Its 2²⁹ terms would take 4 GiB.
#[test]
fn a_large_product_never_stores_its_terms() {
    on_vulkan(|| {
        let (a, b) =
            (<Array>::arange(1024).broadcast([512, 1024]), <Array>::ones([1024, 1024]) * 1.0);
        assert!(a.matmul(b).to_vec().iter().all(|&entry| entry == 1023.0 * 512.0));
    });
}

#[test]
fn the_longest_kernel_compiles_on_a_small_stack() {
    let work = || {
        let step = |x: &Array| ((0..5900).fold(x.clone(), |y, _| y * x + x), ());
        let ((end, ()), usage) = measure(|| iterate(step, Array::scalar(-1.0), 100));
        assert_eq!((end.item(), usage.dispatches), (-1.0, 3));
    };
    if let Some(device) = vulkan() {
        let thread = std::thread::Builder::new().stack_size(2 << 20);
        thread.spawn(move || with_device(device, work)).unwrap().join().unwrap();
    }
}

#[test]
fn too_little_memory_is_an_error_and_the_device_goes_on() {
    on_vulkan(|| {
        let message = failure(|| <Array>::ones([1 << 20, 1 << 20]).sin());
        assert!(
            message.contains("too little memory") && message.contains("COVECTOR_DEVICE=cpu"),
            "{message}"
        );
        check(&(Array::scalar(1.0) + 1.0), &[2.0]);
    });
}

#[test]
fn a_device_that_is_not_there_is_never_replaced() {
    let message = with_device(Device::Vulkan(99), || failure(|| Array::scalar(1.0).sin()));
    let expected = if vulkan().is_some() {
        "no device `vulkan:99`; choose from vulkan:0 ("
    } else {
        "Vulkan is not available"
    };
    assert!(message.contains(expected), "{message}");
}

#[test]
fn device_names() {
    for device in [Device::Auto, Device::Cpu, Device::Reference, Device::Vulkan(2)] {
        assert_eq!(device.to_string().parse(), Ok(device));
    }
    assert_eq!(" Vulkan ".parse(), Ok(Device::Vulkan(0)));
    for name in ["gpu", "vulkan:", "vulkan:-1"] {
        assert!(name.parse::<Device>().unwrap_err().to_string().contains("takes `auto`, `cpu`"));
    }
}

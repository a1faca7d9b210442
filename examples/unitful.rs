//! One function of plain arrays, run on plain arrays and then on quantities.
//!
//! Its author has never heard of units. `overload` gives each of its steps a rule that has.

use covector::types::Unitful;
use covector::{Array, Result, checked, grad, overload, while_loop};

/// The time that a body takes to fall from rest through a `height`, against quadratic drag.
fn fall_time([height, gravity, terminal_speed]: &[Array; 3]) -> Array {
    let lag = terminal_speed / gravity;
    let fallen = |time: &Array| terminal_speed * &lag * (time / &lag).cosh().log();
    // Newton's method, from the time in a vacuum.
    let is_off = |time: &Array| (fallen(time) - height).abs().greater(1e-12 * height);
    let improve = |time: &Array| time - (fallen(time) - height) / grad(fallen, time);
    while_loop(is_off, improve, (2.0 * height / gravity).sqrt())
}

fn main() -> Result<()> {
    let plain = fall_time(&[1200.0, 9.81, 55.0].map(Array::scalar));
    println!("on plain numbers, all in SI units: {plain:.3}");

    let jump: [Unitful; 3] = ["1.2 km".parse()?, "9.81 m·s⁻²".parse()?, "198 km/h".parse()?];
    let seconds = |jump: &[Unitful; 3]| {
        let time: Unitful = overload(fall_time, jump);
        time.to("s").unwrap_or_else(|error| error.raise())
    };
    println!("on {jump:?}: {:.3}", seconds(&jump));

    let [by_height, by_gravity, by_speed] = grad(seconds, &jump);
    println!("its gradient: {by_height:.2}, {by_gravity:.3}, {by_speed:.4}");

    let mistaken = [jump[0].clone(), jump[1].clone(), "198 kg".parse()?];
    if let Err(error) = checked(|| seconds(&mistaken)) {
        println!("with a mass for the speed: {error}");
    }
    Ok(())
}

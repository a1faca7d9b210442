use covector::types::{Celsius, Covector, FrameChange, Probability, Vector};
use covector::{HiType, grad};

enum Body {}
enum World {}

fn frames(body: Vector<Body>, world: Vector<World>, force: Covector<Body>, change: FrameChange<Body, World>) {
    let _ = world.local(&body);
    let _ = change.vector(&world);
    let _ = force.apply(&world);
    let _ = change.vector(&force);
    let _ = body + world;
}

fn steps(p: Probability, warm: Celsius) {
    let _ = p.retract(&grad(Probability::log, &p));
    let _ = warm.retract(&warm);
}

fn main() {}

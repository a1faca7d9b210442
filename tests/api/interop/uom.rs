use covector::ndarray::{Array1, array};
use covector::units::*;
use covector::{Array, Twin};
use uom::si::{f64 as quantities, length, molar_energy, thermodynamic_temperature};

#[test]
fn quantities_convert_through_si_units() {
    let far = quantities::Length::new::<length::kilometer>(2.0);
    assert_eq!(Array::from(far), 2.0 * KM);
    assert_eq!(quantities::Length::from(2.0 * KM), far);
    assert_eq!(500.0 * M + far, 2500.0 * M);
    assert_eq!(
        Array1::<quantities::Length>::from(Array::from(array![far, far * 2.0])),
        array![far, far * 2.0]
    );

    #[derive(Debug, PartialEq, Twin)]
    struct Reaction {
        barriers: Vec<quantities::MolarEnergy>,
        temperature: quantities::ThermodynamicTemperature,
    }
    let reaction = Reaction {
        barriers: vec![quantities::MolarEnergy::new::<molar_energy::kilojoule_per_mole>(3.0)],
        temperature: quantities::ThermodynamicTemperature::new::<
            thermodynamic_temperature::degree_celsius,
        >(0.0),
    };
    let twin = reaction.twin();
    assert_eq!(twin.barriers, Array::from([3000.0]) * JOULE / MOLE);
    assert_eq!(twin.temperature, 273.15 * KELVIN);
    assert_eq!(Reaction::from(twin), reaction);
}

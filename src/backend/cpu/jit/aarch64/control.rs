//! The general registers, and the tests that jumps go by.

use super::super::isa::{Arithmetic, Control, Test};
use super::super::listing::{Address, General, Listing, Value, Word};
use super::assembler::{Opcode, X};
use super::opcodes::*;
use super::read;

/// What an [`Address`] multiplies by its scale.
pub(super) const INDEX: X = X(4);
/// A word on its way to or from memory.
const WORD: X = X(5);
/// The pointers are in `x6` to `x15`, and then in `x19` to `x28`, which must be restored for the caller. Systems
/// reserve `x18`.
const CALLER_SAVED: usize = 10;

pub(super) fn register(role: General) -> X {
    X(match role {
        General::Frame => 0,
        General::Pool => 1,
        General::Counter => 2,
        General::Borrowed => 3,
        General::Pointer(number @ ..CALLER_SAVED) => 6 + number as u32,
        General::Pointer(number) => 19 + (number - CALLER_SAVED) as u32,
    })
}

/// The push and the pop of each pair of registers that must be restored. So must the low halves of `v8` to `v15`.
fn saved(pointers: usize) -> impl DoubleEndedIterator<Item = [u32; 2]> {
    let general =
        (CALLER_SAVED..pointers).step_by(2).map(|number| register(General::Pointer(number)).0);
    let pairs = general
        .map(|first| (PUSH_POP_GENERAL, first))
        .chain([8, 10, 12, 14].map(|first| (PUSH_POP_VECTORS, first)));
    pairs.map(|(words, first)| words.map(|word| word | (first + 1) << 10 | first))
}

impl Listing {
    fn transfer_word(&mut self, direction: u32, register: X, address: Address) {
        self.push(
            Opcode::Transfer { word: STORE_GENERAL | direction, bytes: 8 },
            &[register.into(), address.into()],
        );
    }

    /// A register that holds the word.
    fn fetch_word(&mut self, word: Word) -> X {
        match word {
            Word::Register(role) => register(role),
            Word::Memory(address) => {
                self.transfer_word(LOAD, WORD, address);
                WORD
            }
        }
    }

    /// Runs an instruction on the register that holds `word`, or on one that is then stored there.
    fn update_word(&mut self, word: Word, opcode: Opcode) {
        match word {
            Word::Register(role) => self.push(opcode, &[register(role).into()]),
            Word::Memory(address) => {
                self.push(opcode, &[WORD.into()]);
                self.transfer_word(0, WORD, address);
            }
        }
    }
}

impl Control for Listing {
    const POINTERS: usize = 2 * CALLER_SAVED;

    fn enter(&mut self, pointers: usize) {
        saved(pointers).for_each(|[push, _]| self.push(Opcode::Registers(push), &[]));
    }

    fn leave(&mut self, pointers: usize) {
        saved(pointers).rev().for_each(|[_, pop]| self.push(Opcode::Registers(pop), &[]));
        self.push(Opcode::Registers(RET), &[]);
    }

    fn copy_word(&mut self, to: Word, from: Word) {
        match (to, from) {
            (Word::Register(role), Word::Memory(address)) => {
                self.transfer_word(LOAD, register(role), address)
            }
            (Word::Register(to), Word::Register(from)) => {
                self.push(
                    Opcode::Registers(ADD_IMMEDIATE),
                    &[register(to).into(), register(from).into()],
                );
            }
            (Word::Memory(address), _) => {
                let held = self.fetch_word(from);
                self.transfer_word(0, held, address);
            }
        }
    }

    fn set_word(&mut self, to: Word, number: usize) {
        self.update_word(to, Opcode::Number(number as i64));
    }

    fn add_to_word(&mut self, to: Word, number: isize) {
        self.fetch_word(to);
        self.update_word(to, Opcode::Add(number as i64));
    }

    fn test_word(&mut self, word: Word) {
        let held = self.fetch_word(word);
        self.push(Opcode::Add(0), &[held.into()]);
    }

    fn test_mask(&mut self, mask: Value) {
        let folded = self.binary(UMAXP, mask, mask);
        self.push(Opcode::Registers(UMOV_LOW), &[WORD.into(), read(folded)]);
        self.push(Opcode::Add(0), &[WORD.into()]);
    }

    fn test_comparison(&mut self, test: Test) {
        let mask = self.mask(test);
        self.test_mask(mask);
    }
}

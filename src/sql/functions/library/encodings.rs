//! Hashes, and bytes or numbers written as text.

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use md5::Md5;
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, percent_decode_str, utf8_percent_encode};
use sha1::Sha1;
use sha2::{Digest, Sha256};

use super::Library;
use crate::error::{Result, bail, error};
use crate::types::parse_uuid;

const ESCAPED_IN_URL: &AsciiSet =
    &NON_ALPHANUMERIC.remove(b'-').remove(b'.').remove(b'_').remove(b'~');

pub fn add_to(library: &mut Library) {
    for bytes in ["VARCHAR", "BLOB"] {
        library.scalar(&format!("md5({bytes}) VARCHAR"), |call| {
            Ok(hex::encode(Md5::digest(call[0].bytes())))
        });
        library.scalar(&format!("sha1({bytes}) VARCHAR"), |call| {
            Ok(hex::encode(Sha1::digest(call[0].bytes())))
        });
        library.scalar(&format!("sha256({bytes}) VARCHAR"), |call| {
            Ok(hex::encode(Sha256::digest(call[0].bytes())))
        });
        library.scalar(&format!("hex to_hex({bytes}) VARCHAR"), |call| {
            Ok(hex::encode_upper(call[0].bytes()))
        });
        for (half, shift) in [("lower", 64), ("upper", 0)] {
            library.scalar(&format!("md5_number_{half}({bytes}) HUGEINT"), move |call| {
                Ok(i128::from(
                    (u128::from_le_bytes(Md5::digest(call[0].bytes()).into()) >> shift) as u64,
                ))
            });
        }
    }
    library.scalar("hex to_hex(BIGINT) VARCHAR", |call| Ok(format!("{:X}", call[0].long())));
    library.scalar("hex to_hex(HUGEINT) VARCHAR", |call| Ok(format!("{:X}", call[0].int())));
    library.scalar("bin to_binary(BIGINT) VARCHAR", |call| Ok(format!("{:b}", call[0].long())));
    library.scalar("bin to_binary(HUGEINT) VARCHAR", |call| Ok(format!("{:b}", call[0].int())));
    library.scalar("bin to_binary(VARCHAR) VARCHAR", |call| {
        Ok(call[0].bytes().iter().map(|byte| format!("{byte:08b}")).collect::<String>())
    });
    library.scalar("unhex from_hex(VARCHAR) BLOB", |call| from_digits(call[0].text(), 16, 2));
    library.scalar("unbin from_binary(VARCHAR) BLOB", |call| from_digits(call[0].text(), 2, 8));
    library.scalar("base64 to_base64(BLOB) VARCHAR", |call| Ok(STANDARD.encode(call[0].bytes())));
    library.scalar("from_base64(VARCHAR) BLOB", |call| {
        STANDARD
            .decode(call[0].text())
            .map_err(|cause| error!(Invalid, "the text is not base 64: {cause}"))
    });
    library.scalar("encode(VARCHAR) BLOB", |call| Ok(call[0].bytes().to_vec()));
    library.scalar("decode(BLOB) VARCHAR", |call| utf8(call[0].bytes().to_vec()));
    library.scalar("url_encode(VARCHAR) VARCHAR", |call| {
        Ok(utf8_percent_encode(call[0].text(), ESCAPED_IN_URL).to_string())
    });
    library.scalar("url_decode(VARCHAR) VARCHAR", |call| {
        utf8(percent_decode_str(call[0].text()).collect())
    });
    library.scalar("TryCastToUuid(VARCHAR) UUID", |call| Ok(parse_uuid(call[0].text())));
    library.scalar("CastToUuid(VARCHAR) UUID", |call| {
        parse_uuid(call[0].text())
            .ok_or_else(|| error!(Invalid, "'{}' cannot be cast to UUID", call[0].text()))
    });
    library.scalar("to_base(BIGINT, INTEGER, INTEGER?) VARCHAR", |call| {
        let (number @ 0.., radix @ 2..=36, width @ 0..=64) =
            (call[0].long(), call[1].long(), call[2].long())
        else {
            bail!(
                Invalid,
                "to_base takes a number from 0 up, a base from 2 to 36, and a length of at most 64"
            );
        };
        let rests =
            std::iter::successors(Some(number), |rest| Some(rest / radix).filter(|own| *own > 0));
        let digits: Vec<_> =
            rests.filter_map(|rest| char::from_digit((rest % radix) as u32, 36)).collect();
        Ok(format!(
            "{:0>1$}",
            digits.iter().rev().collect::<String>().to_uppercase(),
            width as usize
        ))
    });
}

fn utf8(bytes: Vec<u8>) -> Result<String> {
    String::from_utf8(bytes).map_err(|_| error!(Invalid, "the bytes are not text in UTF-8"))
}

/// The first byte may have fewer digits.
fn from_digits(text: &str, radix: u32, digits_a_byte: usize) -> Result<Vec<u8>> {
    let byte = |digits: &[u8]| {
        digits.iter().try_fold(0, |sum, own| Some(sum * radix + char::from(*own).to_digit(radix)?))
    };
    let bytes =
        text.as_bytes().rchunks(digits_a_byte).rev().map(|own| byte(own).map(|own| own as u8));
    bytes
        .collect::<Option<_>>()
        .ok_or_else(|| error!(Invalid, "the text has a character that is no digit in base {radix}"))
}

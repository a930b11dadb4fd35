//! Buffers that hold addresses, which mean nothing to another process and reveal this one's layout.

use pyo3::intern;
use pyo3::prelude::*;
use pyo3::types::{PyMemoryView, PyString, PyTuple, PyType};

/// Whether any item or field of the buffer is an object or a pointer.
pub fn holds_pointers(view: &Bound<'_, PyMemoryView>) -> PyResult<bool> {
    let py = view.py();
    let (format, owner) = (view.getattr(intern!(py, "format"))?, view.getattr(intern!(py, "obj"))?);
    let format = format.cast::<PyString>()?.to_str()?;
    if format_has_pointer(format) || (format.starts_with('T') && is_view_of_objects(&owner)?) {
        return Ok(true);
    }
    // ctypes describes a union or a packed structure as plain bytes, and leaves out inherited
    // fields. Its classes all have a metaclass.
    let class = owner.get_type();
    let is_ctypes = !class.is_exact_instance_of::<PyType>() && class.hasattr("_b_base_")?;
    Ok(is_ctypes && ctype_has_pointer(&class)?)
}

/// In the syntax of PEP 3118, where a field's name stands between colons. `z` and `Z` are ctypes'
/// strings, but `Z` before a floating-point type is a complex number.
fn format_has_pointer(format: &str) -> bool {
    format.split(':').step_by(2).any(|codes| {
        codes.contains(['O', 'P', '&', 'X', 'z'])
            || codes.split('Z').skip(1).any(|after| !after.starts_with(['e', 'f', 'd', 'g']))
    })
}

/// NumPy's view of some fields of an array keeps the others as padding, objects included.
fn is_view_of_objects(array: &Bound<'_, PyAny>) -> PyResult<bool> {
    let mut found = array.clone();
    for name in ["base", "dtype", "hasobject"] {
        let Some(next) = found.getattr_opt(name)? else { return Ok(false) };
        found = next;
    }
    found.is_truthy()
}

fn ctype_has_pointer(class: &Bound<'_, PyType>) -> PyResult<bool> {
    if let Some(item) = class.getattr_opt("_type_")? {
        return match item.cast::<PyType>() {
            Ok(item) if class.hasattr("_length_")? => ctype_has_pointer(item),
            Ok(_pointer_target) => Ok(true),
            Err(_) => Ok(format_has_pointer(item.cast::<PyString>()?.to_str()?)),
        };
    }
    for base in class.mro() {
        let Some(fields) = base.getattr_opt("_fields_")? else { continue };
        for field in fields.try_iter()? {
            if ctype_has_pointer(field?.cast::<PyTuple>()?.get_item(1)?.cast()?)? {
                return Ok(true);
            }
        }
    }
    // Only a pointer to a function has these.
    class.hasattr("_flags_")
}

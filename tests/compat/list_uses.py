"""Writes a use of every name in a release's headers: list_uses.py SOURCE_DIR [FLAG...] > FILE

The result is a fixture that later releases must compile and link. It needs PyPI's libclang.
"""

import re
import sys
from collections import defaultdict
from collections.abc import Iterator
from graphlib import TopologicalSorter
from pathlib import Path

from clang.cindex import AccessSpecifier, Cursor, Index, RefQualifierKind, Type, TypeKind
from clang.cindex import CursorKind as Kind

RECORDS = (Kind.STRUCT_DECL, Kind.CLASS_DECL)
TEMPLATES = (Kind.FUNCTION_TEMPLATE, Kind.CLASS_TEMPLATE, Kind.TYPE_ALIAS_TEMPLATE_DECL)


def full_name(cursor: Cursor) -> str:
    parent = cursor.semantic_parent
    return ("" if parent.kind == Kind.TRANSLATION_UNIT else full_name(parent) + "::") + str(
        cursor.spelling
    )


def spell(type_: Type) -> str:
    return str(type_.get_canonical().spelling).replace("std::basic_string<char>", "std::string")


def calls(function: Cursor, callee: str) -> Iterator[str]:
    """One with every argument, and one without those that have a default."""
    parameters = list(function.get_arguments())
    required = [p for p in parameters if all(t.spelling != "=" for t in p.get_tokens())]
    for count in sorted({len(required), len(parameters)}):
        call = f"{callee}({', '.join(f'any<{spell(p.type)}>()' for p in parameters[:count])})"
        result = spell(function.result_type)
        yield f"(void){call};" if result == "void" else f"use<{result}>({call});"


def subclass(record: Cursor) -> Iterator[str]:
    """A user's implementation of an interface must stay complete."""
    virtuals = [m for m in record.get_children() if m.is_virtual_method() and m.spelling[0] != "~"]
    if not record.is_abstract_record() or not virtuals:
        return
    yield f"{{ struct Own : {full_name(record)} {{"
    for method in virtuals:
        parameters = ", ".join(spell(p.type) for p in method.get_arguments())
        const = " const" if method.is_const_method() else ""
        result = spell(method.result_type)
        yield f"  {result} {method.spelling}({parameters}){const} override {{ throw 0; }}"
    yield "}; static_assert(!std::is_abstract_v<Own>); }"


def members(record: Cursor) -> Iterator[str]:
    name = full_name(record)
    children = list(record.get_children())
    fields = [child for child in children if child.kind == Kind.FIELD_DECL]
    public = [child for child in children if child.access_specifier == AccessSpecifier.PUBLIC]
    yield f"static_assert(sizeof({name}) > 0);"
    yield from subclass(record)
    plain = all(child.kind not in (Kind.CONSTRUCTOR, Kind.CXX_BASE_SPECIFIER) for child in children)
    if (
        fields
        and plain
        and all(f in public and f.type.kind != TypeKind.CONSTANTARRAY for f in fields)
    ):
        values = ", ".join(f".{f.spelling} = any<{spell(f.type)}>()" for f in fields)
        yield f"(void){name}{{{values}}};"
    for member in public:
        if member.is_deleted_method():
            continue
        if member.kind == Kind.FIELD_DECL:
            yield f"use<std::add_lvalue_reference_t<{spell(member.type)}>>(any<{name}&>().{member.spelling});"
        elif member.kind == Kind.CONSTRUCTOR and not record.is_abstract_record():
            yield from calls(member, name)
        elif member.kind in (Kind.CXX_METHOD, Kind.CONVERSION_FUNCTION):
            moved = member.type.get_ref_qualifier() == RefQualifierKind.RVALUE
            owner = f"{'const ' * member.is_const_method()}{name}{'' if moved else '&'}"
            if member.spelling != "operator==":
                yield from calls(member, f"any<{owner}>().{member.spelling}")
        elif member.kind not in TEMPLATES:
            yield from uses(member)


def uses(cursor: Cursor) -> Iterator[str]:
    if (
        cursor.kind in RECORDS
        and cursor.is_definition()
        and not cursor.get_num_template_arguments() > 0
    ):
        yield from members(cursor)
    elif cursor.kind == Kind.FUNCTION_DECL and not cursor.spelling.startswith("operator"):
        templated = cursor.get_num_template_arguments() > 0
        arguments = f"<{spell(cursor.get_template_argument_type(0))}>" if templated else ""
        yield from calls(cursor, full_name(cursor) + arguments)
    elif cursor.kind == Kind.ENUM_DECL:
        yield from (
            f"use<{spell(cursor.type)}>({full_name(e)});"
            for e in cursor.get_children()
            if e.kind == Kind.ENUM_CONSTANT_DECL
        )
    elif cursor.kind == Kind.VAR_DECL:
        yield f"use<{spell(cursor.type)}>({full_name(cursor)});"
    elif cursor.kind == Kind.TYPE_ALIAS_DECL:
        yield f"(void)sizeof({full_name(cursor)}*);"
    elif cursor.kind in TEMPLATES and cursor.semantic_parent.kind == Kind.NAMESPACE:
        yield f"{{ using {full_name(cursor)}; }}"


def declarations(scope: Cursor, root: Path) -> Iterator[tuple[str, Cursor]]:
    for cursor in scope.get_children():
        if not cursor.location.file or not cursor.location.file.name.startswith(str(root)):
            continue
        if cursor.kind in (Kind.NAMESPACE, Kind.LINKAGE_SPEC):
            yield from declarations(cursor, root)
        else:
            yield str(Path(cursor.location.file.name).relative_to(root)), cursor


def main() -> None:
    root = Path(sys.argv[1]).resolve()
    texts = {
        str(path.relative_to(root)): path.read_text()
        for pattern in ("fastnet/**/*.h", "fastnet/**/*.cuh", "parser/*.h")
        for path in sorted(root.glob(pattern))
    }
    includes = {name: re.findall(r'#include "(.+)"', text) for name, text in texts.items()}
    order = list(TopologicalSorter(includes).static_order())
    unit = "".join(f"#include <{name}>\n" for name in order if name.endswith(".h"))
    flags = ["-std=c++20", f"-I{root}", *sys.argv[2:]]
    parsed = Index.create().parse("all.cpp", flags, [("all.cpp", unit)])
    for diagnostic in parsed.diagnostics:
        if diagnostic.severity >= diagnostic.Error:
            sys.exit(str(diagnostic))
    lines: dict[str, list[str]] = defaultdict(list)
    for name, cursor in declarations(parsed.cursor, root):
        lines[name] += uses(cursor)

    for number, name in enumerate(order):
        if name.endswith(".cuh"):  # device code, so only its names
            declared = r"^(?:struct|class|using) (\w+)|^(?:[\w<][^(=\n]* )(\w+)\("
            found = {a or b for a, b in re.findall(declared, texts[name], re.MULTILINE)}
            lines[name] = [f"using fastnet::cuda::{n};" for n in sorted(found) if n[:2] != "__"]
        needs = "NVCC" if name.endswith(".cuh") else "CUDA" if "/cuda/" in name else "HOST"
        print(f"#if WANTED({number}, {needs})\n#include <{name}>\nvoid header_{number}() {{")
        print(*(line.replace("fastnet::", "fn::") for line in lines[name]), "}\n#endif", sep="\n")


if __name__ == "__main__":
    main()

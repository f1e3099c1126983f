"""Builds small PDFs with text in any writing system."""

from io import BytesIO

from pypdf import PdfWriter
from pypdf.generic import ArrayObject, DecodedStreamObject, DictionaryObject, NameObject


def pdf(*pages, password=None):
    writer = PdfWriter()
    for text in pages:
        page = writer.add_blank_page(600, 800)
        page[NameObject("/Resources")] = entries(Font=entries(F1=font_for(text)))
        page.replace_contents(stream(f"BT /F1 12 Tf 50 700 Td <{text.encode('utf-16-be').hex()}> Tj ET"))
    if password:
        writer.encrypt(password)
    writer.write(file := BytesIO())
    return file.getvalue()


def font_for(text):
    codes = "\n".join(f"<{ord(letter):04x}> <{ord(letter):04x}>" for letter in sorted(set(text)))
    return entries(
        Subtype=NameObject("/Type0"),
        Encoding=NameObject("/Identity-H"),
        DescendantFonts=ArrayObject([entries(Subtype=NameObject("/CIDFontType2"))]),
        ToUnicode=stream(f"{len(set(text))} beginbfchar\n{codes}\nendbfchar"),
    )


def entries(**values):
    return DictionaryObject({NameObject(f"/{name}"): value for name, value in values.items()})


def stream(text):
    result = DecodedStreamObject()
    result.set_data(text.encode())
    return result

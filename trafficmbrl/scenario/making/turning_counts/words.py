"""Splits the text of a counts table into words, and translates German and French ones."""

import re

_FOREIGN_WORDS = {
    "north": "nord norden",
    "east": "ost osten est",
    "south": "süd süden sued sud",
    "west": "westen ouest",
    "left": "links linksabbieger gauche",
    "through": "geradeaus gerade droit",
    "right": "rechts rechtsabbieger droite",
    "uturn": "wender wenden demitour",
    "from": "von aus",
    "to": "nach bis vers à",
    "origin": "origine",
    "approach": "zufahrt approche branche",
    "direction": "richtung fahrtrichtung sens",
    "intersection": "knoten knotenpunkt kreuzung carrefour",
    "movement": "mouvement",
    "class": "fahrzeugart klasse classe",
    "date": "datum",
    "time": "zeit uhrzeit zeitraum intervall heure période",
    "start": "beginn anfang startzeit début debut",
    "end": "ende endzeit fin",
    "count": "anzahl nombre comptage",
    "vehicles": "fahrzeuge véhicules",
    "total": "summe gesamt kfz",
    "car": "pkw vl voitures autos",
    "van": "lfw vul",
    "truck": "lkw sv schwerverkehr pl camion camions",
    "articulated": "lz lastzug sattelzug",
    "bus": "autobus",
    "motorcycle": "krad motorrad moto motos",
    "bicycle": "rad fahrrad radfahrer vélo vélos",
    "pedestrian": "fussgänger piéton piétons",
}
_TRANSLATIONS = {
    word: english for english, words in _FOREIGN_WORDS.items() for word in words.split()
}


def split_words(text: str) -> list[str]:
    """Return the words of `text` in lower-case English, also splitting camelCase and snake_case."""
    spaced = re.sub(r"(?<=[a-z])(?=[A-Z])", " ", text).casefold()
    spaced = re.sub(r"\b(?:à|de|du|tout) (?=\w)|(?<=\bdemi)[- ]", "", spaced)
    return [_TRANSLATIONS.get(word, word) for word in re.findall(r"%|[^\W_]+", spaced)]

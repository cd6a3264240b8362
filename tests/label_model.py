"""What docs/viewer.md promises of saving and undoing, as a model that has no server, no delay and no browser."""

from dataclasses import dataclass, field, replace


def iou(first, second):
    overlap = min(first[1], second[1]) - max(first[0], second[0])
    return max(overlap, 0) / (max(first[1], second[1]) - min(first[0], second[0]))


def slot_of(kind):
    return "collected" if kind == "collected" else "label"


@dataclass
class Label:
    kind: str
    video: str
    sentence: str
    span: tuple
    place: int

    @property
    def subject(self):
        """No two labels in view may share this."""
        return slot_of(self.kind), self.video, self.sentence, self.span


@dataclass
class Moment:
    video: str
    span: tuple
    sentence: str
    links: dict = field(default_factory=dict)  # a label's id for each slot; shared by all that one opening shows


class Model:
    """The store. Ids count from 1, as those of an empty store do."""

    def __init__(self):
        self.labels = {}
        self.in_view = set()

    def of_slot(self, slot):
        ids = sorted(self.in_view, key=lambda id: (self.labels[id].place, id))
        return {id: self.labels[id] for id in ids if slot_of(self.labels[id].kind) == slot}

    def listed(self, slot):
        return [(label.kind, label.video, label.sentence, label.span) for label in self.of_slot(slot).values()]

    def rivals(self, label):
        return [id for id in self.in_view if self.labels[id].subject == label.subject]


class Tab:
    def __init__(self, model, video, span, sentence):
        self.model = model
        self.moment = Moment(video, span, sentence)
        self.earlier = []  # the moments to which Back returns
        self.done, self.undone = [], []
        self.successors = {}  # what this tab has replaced each label with

    # Opening

    def open(self, video, span, sentence, links=None):
        self.leave()
        self.arrive(Moment(video, span, sentence, links or {}))

    def open_label(self, label_id):
        label = self.model.labels[label_id]
        self.open(label.video, label.span, label.sentence, {slot_of(label.kind): label_id})

    def mark(self, span):
        self.leave()
        self.moment.span = span

    def back(self):
        self.arrive(self.earlier.pop())

    def reload(self):
        moment = replace(self.moment, links=self.links())
        self.earlier, self.done, self.undone, self.successors = [], [], [], {}
        self.arrive(moment)

    def leave(self):
        self.earlier.append(replace(self.moment))

    def arrive(self, moment):
        self.moment = moment
        for slot in "label", "collected":
            if label_id := self.target(slot):
                moment.links[slot] = label_id

    def links(self):
        links = dict(self.moment.links)
        for slot in links:
            while links[slot] in self.successors:
                links[slot] = self.successors[links[slot]]
        return links

    # Saving

    def target(self, slot):
        """The label that saving replaces: the one that was opened, or else one of this sentence and moment."""
        moment, linked = self.moment, self.links().get(slot)
        labels = {id: label for id, label in self.model.of_slot(slot).items() if label.video == moment.video}
        overlaps = {id: iou(label.span, moment.span) for id, label in labels.items()}
        if overlaps.get(linked):
            return linked
        alike = [id for id in reversed(labels) if labels[id].sentence == moment.sentence and overlaps[id] > 0.5]
        closest = max(alike, key=overlaps.get, default=None)
        return None if self.has_lost(slot) and overlaps.get(closest) != 1 else closest

    def has_lost(self, slot):
        linked = self.links().get(slot)
        return linked and linked not in self.model.in_view

    def kind_for_enter(self):
        if label_id := self.target("label"):
            return self.model.labels[label_id].kind
        is_collected = self.target("collected") or self.has_lost("collected")
        return "collected" if is_collected and not self.has_lost("label") else "accepted"

    def save(self, kind):
        model, moment, slot = self.model, self.moment, slot_of(kind)
        target = self.target(slot)
        if not target and self.has_lost(slot):
            return
        new_id = len(model.labels) + 1
        label = Label(kind, moment.video, moment.sentence, moment.span, new_id)
        rivals = model.rivals(label)
        twins = [id for id in rivals if model.labels[id].kind == kind]
        deleted = [id for id in dict.fromkeys([target, *rivals]) if id and id not in twins]
        if not twins:
            label.place = model.labels[deleted[0]].place if deleted else new_id
            model.labels[new_id] = label
        moment.links[slot] = twins[0] if twins else new_id
        if deleted or not twins:
            self.record(self.apply([] if twins else [new_id], deleted))

    def delete(self, label_id):
        if label_id in self.model.in_view:
            self.record(self.apply([], [label_id]))

    def apply(self, added, deleted):
        self.model.in_view = self.model.in_view - set(deleted) | set(added)
        self.successors |= dict.fromkeys(deleted, added[0] if added else None)
        for id in added:
            self.successors.pop(id, None)
        return added, deleted

    # Undoing

    def trim(self, span):
        self.record({"moment": replace(self.moment), "spans": [self.moment.span, span]})
        self.moment.span = span

    def record(self, step):
        self.done.append(step)
        self.undone.clear()

    def undo(self):
        return self.reverse(self.done, self.undone)

    def redo(self):
        return self.reverse(self.undone, self.done)

    def reverse(self, steps, opposite_steps):
        """Return whether the step was a trim. A step whose labels another tab has changed is dropped."""
        if not steps:
            return False
        step = steps.pop()
        if isinstance(step, dict):
            self.reverse_trim(step)
            opposite_steps.append(step)
            return True
        model, (added, deleted) = self.model, step
        if set(added) <= model.in_view and not set(deleted) & model.in_view:
            if len(added) == len(deleted) == 1:
                model.labels[deleted[0]].place = model.labels[added[0]].place
            rivals = [rival for id in deleted for rival in model.rivals(model.labels[id]) if rival not in added]
            opposite_steps.append(self.apply(deleted, added + rivals))
        return False

    def reverse_trim(self, step):
        span = step["spans"][0]
        step["spans"].reverse()
        if step["moment"].links is not self.moment.links:
            self.leave()
            self.arrive(replace(step["moment"], span=span))
        self.moment.span = span

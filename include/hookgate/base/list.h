#pragma once

#include <cstddef>

namespace hookgate {

/// Makes an object a member of at most one List. It leaves the list when it is destroyed.
class Link {
public:
    Link() = default;
    Link(const Link&) = delete;
    Link& operator=(const Link&) = delete;
    ~Link() { unlink(); }

    bool linked() const { return next_ != this; }

    void unlink() {
        previous_->next_ = next_;
        next_->previous_ = previous_;
        previous_ = next_ = this;
    }

private:
    template <class T>
    friend class List;

    void insert_after(Link& other) {
        previous_ = &other;
        next_ = other.next_;
        next_->previous_ = other.next_ = this;
    }

    Link* previous_ = this;
    Link* next_ = this;
};

/// A queue of objects that derive from Link. It owns nothing and never allocates.
template <class T>
class List {
public:
    bool empty() const { return !ends_.linked(); }
    T& front() const { return static_cast<T&>(*ends_.next_); }
    T& back() const { return static_cast<T&>(*ends_.previous_); }

    /// These two take `item` out of any list that it is in.
    void push_back(T& item) {
        Link& link = item;
        link.unlink();
        link.insert_after(*ends_.previous_);
    }
    void push_front(T& item) {
        Link& link = item;
        link.unlink();
        link.insert_after(ends_);
    }

    T& pop_front() {
        T& item = front();
        ends_.next_->unlink();
        return item;
    }

    /// Visits each present member once. `visit` may add and remove members freely.
    template <class Visit>
    void for_each(const Visit& visit) {
        List unvisited;
        while (!empty()) unvisited.push_back(front());
        while (!unvisited.empty()) {
            T& item = unvisited.front();
            push_back(item);
            visit(item);
        }
    }

private:
    Link ends_;
};

}  // namespace hookgate

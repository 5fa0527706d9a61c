#pragma once

#include "hookgate/base/json_filter.h"
#include "hookgate/kube/object.h"

namespace hookgate::kube {

/// Reads the body of a get or a watch as it arrives, in bounded memory. It is fast enough to run on the loop,
/// because it leaves the certificates to `load_bundles`.
class ObjectReader {
public:
    enum class Body { object, events };

    explicit ObjectReader(Body body);
    ObjectReader(const ObjectReader&) = delete;
    ObjectReader& operator=(const ObjectReader&) = delete;

    void read(std::string_view bytes);
    /// Call at the end of an object. An event ends with its line.
    void end_document();

    /// Whether there was an error. Whatever follows one is ignored.
    bool failed() const { return failed_; }

    /// All that was read since the last call. Of several states of the object, only the last is kept.
    std::optional<Update> take() { return std::exchange(update_, std::nullopt); }

private:
    /// What has been extracted from the object or event under way.
    struct Document {
        size_t size = 0;
        Extracted extracted;
        size_t webhooks_size = 0;
        EncodedBundles bundles;
        size_t bundles_size = 0;
        size_t values_size = 0;
        // Of the entry of managedFields under way.
        std::string manager;
        bool owns_certificates = false;
    };

    void read_part(std::string_view bytes);
    size_t extract(const JsonShape& shape, std::string json);
    size_t add_value(std::string json);
    size_t add_webhook(std::string_view json, bool converts);
    size_t add_bundle(std::string json);
    void check_filter();
    void add(Update later);

    Body body_;
    JsonFilter filter_;
    Document document_;
    std::optional<Update> update_;
    bool failed_ = false;
};

}  // namespace hookgate::kube

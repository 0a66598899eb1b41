#include "symgraph/io/files/zip.hpp"

#include <libdeflate.h>
#include <miniz.h>

#include <algorithm>
#include <limits>

#include "symgraph/io/arrays/stored_array.hpp"

namespace symgraph {
namespace {

constexpr std::string_view member_signature = "PK\3\4";
constexpr std::string_view directory_signature = "PK\1\2";
constexpr std::string_view end_signature = "PK\5\6";
constexpr std::string_view end64_signature = "PK\6\6";
constexpr std::string_view locator64_signature = "PK\6\7";

/// No deflate stream expands by more than this, so a larger claim is false.
constexpr size_t deflate_best_ratio = 1032;

constexpr uint16_t zip64_version = 45;
/// In place of a size or an offset: the value is in a zip64 field.
constexpr uint32_t see_zip64 = std::numeric_limits<uint32_t>::max();

/// miniz's own checksum would take several times as long as copying the data.
uint32_t extend_checksum(uint32_t checksum, std::string_view bytes) {
  return bytes.empty() ? checksum : libdeflate_crc32(checksum, bytes.data(), bytes.size());
}

class ZipReader {
 public:
  explicit ZipReader(std::string_view archive) : archive_(archive) {
    check(mz_zip_reader_init_mem(&zip_, archive.data(), archive.size(), MZ_ZIP_FLAG_DO_NOT_SORT_CENTRAL_DIRECTORY));
  }
  ZipReader(const ZipReader&) = delete;
  ZipReader& operator=(const ZipReader&) = delete;
  ~ZipReader() { mz_zip_reader_end(&zip_); }

  mz_uint size() { return mz_zip_reader_get_num_files(&zip_); }

  std::string name(mz_uint index) {
    std::string name(mz_zip_reader_get_filename(&zip_, index, nullptr, 0), '\0');
    check(mz_zip_reader_get_filename(&zip_, index, name.data(), name.size()) > 0);
    name.pop_back();
    return name;
  }

  /// Checks what the directory says of a member, and sets its size aside.
  void admit(mz_uint index, Allowance& allowance) {
    const mz_zip_archive_file_stat member = entry(index);
    require(member.m_is_supported, "it is encrypted, or compressed with another method than deflate");
    // Members that overlap could make a small file unpack to any size.
    require(member.m_comp_size <= archive_.size() - claimed_ &&
                member.m_uncomp_size / deflate_best_ratio <= member.m_comp_size,
            "the archive is damaged: it is too small for a member of {} bytes", member.m_uncomp_size);
    claimed_ += member.m_comp_size;
    if (member.m_method != 0) allowance.inflate(member.m_uncomp_size);
  }

  /// A view of the archive itself unless the member is compressed. It lasts until the next call.
  std::string_view contents(mz_uint index) {
    const mz_zip_archive_file_stat member = entry(index);
    if (member.m_method == 0) return stored_contents(member);
    // A tensor's pages cost nothing until they are written, so neither does a false size.
    inflated_ = Tensor::zeros({static_cast<int64_t>(member.m_uncomp_size)}, DType::uint8);
    check(mz_zip_reader_extract_to_mem(&zip_, index, inflated_.mutable_data(), inflated_.bytes(), 0));
    return bytes_of(inflated_);
  }

 private:
  mz_zip_archive_file_stat entry(mz_uint index) {
    mz_zip_archive_file_stat member;
    check(mz_zip_reader_file_stat(&zip_, index, &member));
    return member;
  }

  std::string_view stored_contents(const mz_zip_archive_file_stat& member) const {
    constexpr size_t fields_before_lengths = 22;
    ByteReader file(archive_);
    file.take(member.m_local_header_ofs);
    require(file.take(member_signature.size()) == member_signature, "the archive is damaged: a header is missing");
    file.take(fields_before_lengths);
    const size_t name_length = file.read<uint16_t>();
    const size_t extra_length = file.read<uint16_t>();
    file.take(name_length + extra_length);
    const std::string_view bytes = file.take(member.m_comp_size);
    require(extend_checksum(0, bytes) == member.m_crc32, "the archive is damaged: the checksum is wrong");
    return bytes;
  }

  void check(bool succeeded) {
    if (succeeded) return;
    fail("the zip archive is cut short or damaged: {}", mz_zip_get_error_string(mz_zip_get_last_error(&zip_)));
  }

  std::string_view archive_;
  mz_zip_archive zip_{};
  Tensor inflated_;
  uint64_t claimed_ = 0;
};

/// The fields that a member's own header and its directory entry share.
std::string member_fields(std::string_view name, uint32_t checksum, std::string_view extra) {
  constexpr uint16_t utf8_names = 1 << 11;
  constexpr uint16_t first_of_january_1980 = 0x21;  // A fixed date makes equal tensors give equal files.
  std::string fields;
  append<uint16_t>(fields, zip64_version);
  append<uint16_t>(fields, utf8_names);
  append<uint16_t>(fields, 0);  // Not compressed.
  append<uint16_t>(fields, 0);  // Midnight.
  append<uint16_t>(fields, first_of_january_1980);
  append<uint32_t>(fields, checksum);
  append<uint32_t>(fields, see_zip64);
  append<uint32_t>(fields, see_zip64);
  append<uint16_t>(fields, name.size());
  append<uint16_t>(fields, extra.size());
  return fields;
}

std::string zip64_field(std::initializer_list<uint64_t> values) {
  constexpr uint16_t zip64_tag = 1;
  std::string field;
  append<uint16_t>(field, zip64_tag);
  append<uint16_t>(field, values.size() * sizeof(uint64_t));
  for (const uint64_t value : values) append<uint64_t>(field, value);
  return field;
}

}  // namespace

bool is_zip(std::string_view bytes) { return bytes.starts_with(member_signature) || bytes.starts_with(end_signature); }

void for_each_zip_member(std::string_view archive, Allowance& allowance,
                         const std::function<void(const std::string& name, std::string_view contents)>& visit) {
  ZipReader zip(archive);
  Allowance::check_array_count(zip.size());
  const auto for_each_file = [&](const auto& work) {
    for (mz_uint index = 0; index < zip.size(); ++index) {
      const std::string name = zip.name(index);
      if (!name.ends_with('/')) within("member", name, [&] { work(index, name); });
    }
  };
  for_each_file([&](mz_uint index, const std::string& /*name*/) { zip.admit(index, allowance); });
  for_each_file([&](mz_uint index, const std::string& name) { visit(name, zip.contents(index)); });
}

void ZipWriter::add(std::string_view name, std::initializer_list<std::string_view> pieces) {
  require(name.size() <= std::numeric_limits<uint16_t>::max(), "a name of {} bytes is too long for npz", name.size());
  uint64_t size = 0;
  uint32_t checksum = 0;
  for (const std::string_view piece : pieces) {
    size += piece.size();
    checksum = extend_checksum(checksum, piece);
  }

  const std::string sizes = zip64_field({size, size});
  const std::string header =
      fmt::format("{}{}{}{}", member_signature, member_fields(name, checksum, sizes), name, sizes);
  file_.write(header);
  for (const std::string_view piece : pieces) file_.write(piece);

  const std::string sizes_and_offset = zip64_field({size, size, written_});
  directory_ += directory_signature;
  append<uint16_t>(directory_, zip64_version);
  directory_ += member_fields(name, checksum, sizes_and_offset);
  directory_.append(10, '\0');  // No comment, disk number or attributes.
  append<uint32_t>(directory_, see_zip64);
  directory_.append(name).append(sizes_and_offset);
  written_ += header.size() + size;
  ++members_;
}

void ZipWriter::finish() {
  std::string end;
  // NumPy knows an empty archive only if it begins with the plain end record.
  if (members_ > 0) {
    constexpr uint64_t end64_length = 44;
    end += end64_signature;
    append<uint64_t>(end, end64_length);
    append<uint16_t>(end, zip64_version);
    append<uint16_t>(end, zip64_version);
    append<uint64_t>(end, 0);  // Two disk numbers.
    for (const uint64_t value : {members_, members_, uint64_t{directory_.size()}, written_})
      append<uint64_t>(end, value);

    end += locator64_signature;
    append<uint32_t>(end, 0);  // The disk's number.
    append<uint64_t>(end, written_ + directory_.size());
    append<uint32_t>(end, 1);  // The number of disks.
  }
  const auto members = std::min<uint64_t>(members_, std::numeric_limits<uint16_t>::max());
  end += end_signature;
  append<uint32_t>(end, 0);  // Two disk numbers.
  append<uint16_t>(end, members);
  append<uint16_t>(end, members);
  append<uint32_t>(end, std::min<uint64_t>(directory_.size(), see_zip64));
  append<uint32_t>(end, std::min<uint64_t>(written_, see_zip64));
  append<uint16_t>(end, 0);  // No comment.
  file_.write(directory_ + end);
}

}  // namespace symgraph

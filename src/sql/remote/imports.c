#include "sql/remote/imports.h"

#include <dlfcn.h>
#include <errno.h>
#include <link.h>
#include <sys/mman.h>
#include <unistd.h>

struct image {
    const struct link_map *map;
    uintptr_t page_bytes;
    uintptr_t sealed_start; /* the pages that the loader made read-only once it had filled them */
    uintptr_t sealed_end;
};

static void *at_address(uintptr_t address)
{
    return (void *)address; // NOLINT(performance-no-int-to-ptr): ELF gives addresses as numbers
}

static int find_sealed(struct dl_phdr_info *info, size_t size, void *context)
{
    (void)size;
    struct image *image = context;
    for (size_t i = 0; info->dlpi_addr == image->map->l_addr && i < info->dlpi_phnum; i++) {
        const Elf64_Phdr *segment = &info->dlpi_phdr[i];
        if (segment->p_type != PT_GNU_RELRO)
            continue;
        uintptr_t start = info->dlpi_addr + segment->p_vaddr;
        image->sealed_start = start & -image->page_bytes;
        image->sealed_end = (start + segment->p_memsz) & -image->page_bytes;
    }
    return 0;
}

static uintptr_t dynamic_value(const struct image *image, Elf64_Sxword tag)
{
    for (const Elf64_Dyn *entry = image->map->l_ld; entry->d_tag != DT_NULL; entry++)
        if (entry->d_tag == tag)
            return entry->d_un.d_val;
    return 0;
}

/* Some loaders have added the library's base to these already, and some have not. */
static const void *dynamic_table(const struct image *image, Elf64_Sxword tag)
{
    uintptr_t value = dynamic_value(image, tag);
    return at_address(value < image->map->l_addr ? image->map->l_addr + value : value);
}

static bool set_slot(const struct image *image, uintptr_t slot, const struct import *import,
                     struct error *err)
{
    bool is_sealed = image->sealed_start <= slot && slot < image->sealed_end;
    void *page = at_address(slot & -image->page_bytes);
    if (is_sealed && mprotect(page, image->page_bytes, PROT_READ | PROT_WRITE) != 0)
        return error_errno(err, errno, "cannot redirect %s", import->name);
    *(void (**)(void))at_address(slot) = import->function;
    if (is_sealed)
        mprotect(page, image->page_bytes, PROT_READ);
    return true;
}

bool imports_replace(void *library, const struct import *imports, size_t count, struct error *err)
{
    static const Elf64_Sxword tables[][2] = {{DT_JMPREL, DT_PLTRELSZ}, {DT_RELA, DT_RELASZ}};
    struct image image = {.page_bytes = (uintptr_t)sysconf(_SC_PAGESIZE)};
    if (dlinfo(library, RTLD_DI_LINKMAP, (void *)&image.map) != 0)
        return error_set(err, ERROR_IO, "cannot inspect a library: %s", dlerror());
    dl_iterate_phdr(find_sealed, &image);
    const Elf64_Sym *symbols = dynamic_table(&image, DT_SYMTAB);
    const char *names = dynamic_table(&image, DT_STRTAB);

    for (size_t table = 0; table < ARRAY_COUNT(tables); table++) {
        const Elf64_Rela *slot = dynamic_table(&image, tables[table][0]);
        const Elf64_Rela *end = slot + dynamic_value(&image, tables[table][1]) / sizeof *slot;
        for (; slot < end; slot++) {
            const Elf64_Sym *symbol = &symbols[ELF64_R_SYM(slot->r_info)];
            bool is_import = symbol->st_name != 0 && symbol->st_shndx == SHN_UNDEF;
            for (size_t i = 0; is_import && i < count; i++)
                if (strcmp(names + symbol->st_name, imports[i].name) == 0)
                    TRY(set_slot(&image, image.map->l_addr + slot->r_offset, &imports[i], err));
        }
    }
    return true;
}
